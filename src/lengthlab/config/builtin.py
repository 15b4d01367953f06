"""The built-in corpora, written as a user would write them."""

from typing import Any

_MULTI30K = (
    "https://raw.githubusercontent.com/multi30k/dataset/"
    "a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw"
)
_MULTI30K_SHA256 = {
    "train.cs": "a65adb8b32e3bc664f21ecba7a6e7f6950fd1f405e135f7c312faabdb6255077",
    "train.de": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
    "train.en": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "val.cs": "b63226e05c4bd5dd6a42897d74b86a1b9d2c31498252c572b1ea7f7996927fcc",
    "val.de": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
    "val.en": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
    "test_2016_flickr.cs": "200a4a74cc9560f051924abb9803be008d1908d77f747e9141aeb86dfd2797f1",
    "test_2016_flickr.de": "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8",
    "test_2016_flickr.en": "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
}
_WIT3 = (
    "https://raw.githubusercontent.com/hlt-mt/WIT3/"
    "e43615b79232e9cc0fccc76d90fd1c658146d29d/archive/2017-01-trnted/texts"
)
_IWSLT_MD5 = {"de": "ca2b94d694150d4d6c5dc64c200fa589", "zh": "1c0ae40171d52593df8a6963d3828116"}
_CZENG = "http://ufallab.ms.mff.cuni.cz/~bojar/czeng20-data/czeng20-train.gz"
_EDITING_TASKS = ["copy", "push", "pop", "shift", "unshift", "reverse"]
_FAIRSEQ_PADDING = 8
# Text made by a program is already cut into words.
_WHOLE_WORDS = {"source": "xx", "target": "yy", "tokeniser": "spaces", "merges": 0}


def _multi30k(source: str, target: str) -> dict[str, Any]:
    def remote(name: str) -> dict[str, str]:
        return {"url": f"{_MULTI30K}/{name}.gz", "checksum": f"sha256:{_MULTI30K_SHA256[name]}"}

    stems = {"train": "train", "dev": "val", "test": "test_2016_flickr"}
    splits = {
        split: {"source": remote(f"{stem}.{source}"), "target": remote(f"{stem}.{target}")}
        for split, stem in stems.items()
    }
    return {"source": source, "target": target, "merges": 4_000, **splits}


def _iwslt(source: str) -> dict[str, Any]:
    archive = {
        "url": f"{_WIT3}/{source}/en/{source}-en.tgz",
        "checksum": f"md5:{_IWSLT_MD5[source]}",
    }
    return {
        "source": source,
        "target": "en",
        "train": {"iwslt": archive, "sets": ["train"]},
        "dev": {"iwslt": archive, "sets": ["dev2010"]},
        "test": {"iwslt": archive, "sets": [f"tst{year}" for year in range(2010, 2016)]},
    }


def _editing(tasks: list[str]) -> dict[str, Any]:
    splits = {split: {"editing": tasks, "split": split} for split in ("train", "dev", "test")}
    return {**_WHOLE_WORDS, "pad_outputs": _FAIRSEQ_PADDING, **splits}


BUILTIN_CORPORA: dict[str, dict[str, Any]] = {
    "generated": {
        **_WHOLE_WORDS,
        "train": {"generated": 20_000, "seed": 1},
        "dev": {"generated": 300, "seed": 2},
        "test": {"generated": 300, "seed": 3},
    },
    "multi30k-de-en": _multi30k("de", "en"),
    "multi30k-en-de": _multi30k("en", "de"),
    "multi30k-en-cs": _multi30k("en", "cs"),
    "iwslt17-de-en": _iwslt("de"),
    "iwslt17-zh-en": _iwslt("zh"),
    "czeng20-en-cs": {
        "source": "en",
        "target": "cs",
        "merges": 30_000,
        "normalise_punctuation": True,
        "split_hyphens": True,
        "drop_copies": False,
        "pad_outputs": _FAIRSEQ_PADDING,
        "shards": 128,
        "train": {"czeng": {"url": _CZENG, "login": "CZENG"}},
        "dev": {"sacrebleu": ["wmt13", "wmt14", "wmt15", "wmt16"]},
        "test": {"sacrebleu": ["wmt17", "wmt18", "wmt19", "wmt20"]},
    },
    **{task: _editing([task]) for task in _EDITING_TASKS},
    "all": _editing(_EDITING_TASKS),
}
