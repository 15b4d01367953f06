"""A run's copy of a model: what its fingerprint covers, its pin, and what an upgrade decodes."""

import shutil
from functools import partial

import huggingface_hub
import pytest
from support.hub import local_hub
from support.pretrained import edit_config, save_architecture, small_config
from support.project import Project

from lengthlab import LengthlabError
from lengthlab.models.pretrained import hub as hub_module
from lengthlab.pipeline.plan import Plan
from lengthlab.pipeline.reuse import revision_in_use
from lengthlab.storage import RECORD_FILE, read_record, write_json
from lengthlab.store.artifact import Job
from lengthlab.store.digests import fingerprint_of


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with local_hub(tmp_path / "cache") as (hub, env):
        monkeypatch.setenv("NO_PROXY", env["NO_PROXY"])
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        places = {"endpoint": env["HF_ENDPOINT"], "cache_dir": env["HF_HOME"], "token": False}
        download = partial(huggingface_hub.snapshot_download, **places)
        monkeypatch.setattr(hub_module, "snapshot_download", download)
        yield hub


@pytest.fixture
def plan_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = Project.with_own_files(tmp_path).config
    config["studies"] = {"s": {"kind": "probe", "corpora": ["talks"], "recipe": "it"}}

    def plan(model, name="mine", **recipe):
        return Plan(
            config | {"name": name, "recipes": {"it": {"pretrained": str(model), **recipe}}}
        )

    return plan


@pytest.fixture
def base(tmp_path):
    return save_architecture(tmp_path / "base", small_config("llama"))


def save_adapter(folder, base_name):
    """Fetching never reads the weights."""
    folder.mkdir()
    write_json(folder / "adapter_config.json", {"base_model_name_or_path": str(base_name)})
    (folder / "adapter_model.safetensors").write_text("weights")
    return folder


def fetch(plan):
    [fetched] = plan.fetched.values()
    revision = revision_in_use(plan, fetched)
    revisions = {fetched.name: revision} if revision else {}
    fetched.make(Job(fetched.scratch_folder, revisions=revisions))
    return fetched


def test_an_adapter_counts_by_its_own_weights_and_by_its_bases(plan_for, base, tmp_path):
    adapter, fingerprints = save_adapter(tmp_path / "adapter", base), set()
    for weights in (adapter / "adapter_model.safetensors", base / "model.safetensors"):
        fingerprints.add(fetch(plan_for(adapter)).fingerprint)
        weights.write_text("other weights")
    fetched = fetch(plan_for(adapter))
    assert len({*fingerprints, fetched.fingerprint}) == 3
    assert (fetched.folder / "model.safetensors").read_text() == "other weights"


@pytest.mark.parametrize("is_on_hub", [False, True])
def test_an_adapters_base_on_the_hub_is_copied_and_pinned(plan_for, hub, base, tmp_path, is_on_hub):
    adapter = save_adapter(tmp_path / "adapter", "lab/model")
    commits, recipe = [hub.publish(base)], {}
    if is_on_hub:
        commits.insert(0, hub.publish(adapter, "lab/adapter"))
        adapter, recipe = "lab/adapter", {"revision": commits[0]}
    fetched = fetch(plan_for(adapter, **recipe))
    origin = fetched.origin()
    assert (origin["base"], origin["revision"]) == ("lab/model", "+".join(commits))
    copied = {file.name for file in fetched.folder.iterdir() if not file.is_symlink()}
    assert {"model.safetensors", "tokenizer.json", "adapter_model.safetensors"} <= copied
    early = fetch(plan_for(adapter, "early", **recipe))

    edit_config(base, rms_norm_eps=0.5)
    hub.publish(base)
    shutil.rmtree(fetched.folder)
    assert fetch(plan_for(adapter, **recipe)).origin() == origin
    assert (fetched.folder / "config.json").read_text() != (base / "config.json").read_text()
    late = fetch(plan_for(adapter, "late", **recipe))
    assert [fetched.is_the_same_in(other.root) for other in (early, late)] == [True, False]


def test_an_adapter_on_the_hub_reads_no_folder_and_names_a_missing_base(
    plan_for, hub, base, tmp_path
):
    hub.publish(save_adapter(tmp_path / "one", base), "lab/one")
    hub.publish(save_adapter(tmp_path / "two", "lab/gone"), "lab/two")
    with pytest.raises(LengthlabError, match=r"lab/one names the base model .* not here"):
        fetch(plan_for("lab/one"))
    with pytest.raises(LengthlabError, match="lab/two needs its base model, lab/gone: no such"):
        fetch(plan_for("lab/two"))


@pytest.mark.parametrize(
    ("name", "changes", "is_kept"),
    [
        ("generation_config.json", {"repetition_penalty": 2.0}, True),
        ("generation_config.json", {"bad_words_ids": [[0]]}, False),
        ("config.json", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}, False),
        ("config.json", {"model_type": "doge"}, False),
    ],
)
def test_an_upgrade_trains_nothing_and_decodes_again_only_what_may_be_wrong(
    plan_for, base, name, changes, is_kept
):
    edit_config(base, name, **changes)
    before = plan_for(base, max_steps=1)
    fetched = fetch(before)
    assert plan_for(base, max_steps=1).decodes[0].name == before.decodes[0].name

    # Release 70a08d9 knew this key neither in a copy's record nor in a decode's settings.
    def as_released(settings):
        return {key: value for key, value in settings.items() if key != "decoding"}

    write_json(fetched.folder / RECORD_FILE, as_released(read_record(fetched.folder)))
    decode = before.decodes[0]
    released = fingerprint_of([decode.stage, decode.version, as_released(decode.settings())])
    for _ in range(2):  # Fetching it again changes nothing.
        upgraded = plan_for(base, max_steps=1)
        assert [model.name for model in upgraded.models] == [model.name for model in before.models]
        assert (upgraded.decodes[0].fingerprint == released) == is_kept
        fetch(upgraded)
