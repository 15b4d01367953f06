"""What stands around a source and an output: the prompt, forced first tokens and end tokens."""

from collections.abc import Collection
from copy import copy
from datetime import date
from functools import cached_property
from typing import Any

from lengthlab.config.recipes import SOURCE_SLOT, Prompting
from lengthlab.config.tokenisation import language_of
from lengthlab.corpus.chats import prompted
from lengthlab.corpus.sequences import Sequences
from lengthlab.errors import LengthlabError, in_one_line
from lengthlab.models.pretrained.positions import side_config, stated_positions, table_positions

# Some chat templates write today's date into the prompt, so that no two days would agree.
_TEMPLATE_DATE = date(2025, 1, 1)


class Framing:
    """One model's conventions, for one pair of languages."""

    def __init__(
        self,
        tokeniser: Any,
        config: Any,
        generation: Any,
        prompting: Prompting,
        languages: tuple[str, str],
    ) -> None:
        self.tokeniser, self.config, self.generation = tokeniser, config, generation
        self.stop = prompting.stop
        self.is_decoder_only = not config.is_encoder_decoder
        has_template = bool(tokeniser.chat_template)
        if prompting.chat and not has_template:
            raise LengthlabError("chat is true, but the model's tokeniser has no chat template")
        self.is_chat = has_template and self.is_decoder_only
        if prompting.chat is not None:
            self.is_chat = prompting.chat
        self.prompt = prompting.prompt or _default_prompt(config, languages)
        takes_tasks = self.is_decoder_only or "t5" in config.model_type
        self.lacks_prompt = takes_tasks and not prompting.prompt and self.prompt == SOURCE_SLOT
        # FSMT's tokeniser names its one pair of languages, and has no tags.
        is_one_way = hasattr(tokeniser, "src_lang") and hasattr(tokeniser, "get_tgt_vocab")
        self.is_multilingual = hasattr(tokeniser, "src_lang") and not is_one_way
        # What encodes a target, and reads back a source.
        self.reverse_tokeniser = _reversed(tokeniser) if is_one_way else tokeniser
        self._set_language_tags(prompting, languages)

    def _set_language_tags(self, prompting: Prompting, languages: tuple[str, str]) -> None:
        tokeniser = self.tokeniser
        if self.is_multilingual:  # M2M100, NLLB and mBART
            codes = getattr(tokeniser, "lang_code_to_id", None) or [
                token for token in tokeniser.get_added_vocab() if token[:1].isalpha()
            ]
            tokeniser.src_lang = _tag("source_tag", prompting.source_tag, languages[0], codes)
            tokeniser.tgt_lang = _tag("target_tag", prompting.target_tag, languages[1], codes)
        elif codes := getattr(tokeniser, "supported_language_codes", None):  # Marian
            if not self.prompt.startswith(">>"):
                codes = [code.strip("<>") for code in codes]
                tag = _tag("target_tag", prompting.target_tag, languages[1], codes)
                self.prompt = f">>{tag}<< {self.prompt}"
        elif prompting.source_tag or prompting.target_tag:
            raise LengthlabError(
                "this model's tokeniser has no language tags; name the languages in the prompt"
            )

    def source_ids(self, source: str) -> list[int]:
        """All that the model reads before it writes: the source, in its prompt."""
        turns = prompted(source, self.prompt, self.is_chat)
        text = turns[-1]["content"]
        if self.is_chat:
            text = self._chat(turns, add_generation_prompt=True)
        ids = self.tokeniser(text, add_special_tokens=not self.is_chat, verbose=False)["input_ids"]
        # A model needs one token to start from.
        return ids or [self._first_of("bos_token_id", "eos_token_id")]

    def target_ids(self, target: str) -> list[int]:
        """The ids that the model would write, after the forced tokens and before the end."""
        if self.is_decoder_only:
            ids = self._continuation(target)
        else:
            ids = self.reverse_tokeniser(text_target=target, verbose=False)["input_ids"]
            # The tokeniser writes the forced tag too. The first mBART's only forced token is one.
            tags = self.forced_tokens[1:]
            if self.is_multilingual and not tags:
                tags = self.forced_tokens
            ids = [token for token in ids if token not in tags]
            if ids[: len(self.forced_words)] != self.forced_words:
                ids = self.forced_words + ids
        if self.stop and not self._stop_tokens:
            ids += self._after("x", self.stop)
        return [token for token in ids if token not in self.end_tokens]

    def _continuation(self, target: str) -> list[int]:
        if self.is_chat or self.prompt[-1].isspace():
            return self._after("\n", target)
        return self._after("x", f" {target}") if target else []

    def _after(self, context: str, text: str) -> list[int]:
        """The ids of text in mid-stream. At its start, some tokenisers add a space of their own."""
        before, both, alone = self.tokeniser(
            [context, context + text, text], add_special_tokens=False, verbose=False
        )["input_ids"]
        return list(both[len(before) :] if both[: len(before)] == before else alone)

    @cached_property
    def forced_tokens(self) -> list[int]:
        """What an encoder-decoder's output starts with. These cost no probability."""
        if self.is_decoder_only:
            return []
        tags = []
        if self.is_multilingual:
            empty = self.tokeniser(text_target="")["input_ids"]
            tags = [token for token in empty if token != self.tokeniser.eos_token_id]
            # The first mBART starts from the tag. Later models write it after a start token.
            if self.config.model_type == "mbart" and empty[-1:] == tags:
                return tags
        tokens = [self._first_of("decoder_start_token_id", "bos_token_id"), *tags]
        # A forced token that shows in the text belongs to the output instead.
        while self.forced_positions.get(len(tokens)) in self.special_tokens:
            tokens.append(self.forced_positions[len(tokens)])
        return tokens

    @cached_property
    def forced_words(self) -> list[int]:
        """The ordinary tokens that an encoder-decoder must write first. They cost nothing too."""
        words: list[int] = []
        while (position := len(self.forced_tokens) + len(words)) in self.forced_positions:
            words.append(self.forced_positions[position])
        return words

    @cached_property
    def forced_positions(self) -> dict[int, int]:
        """The token that the generation config forces at a position, counted with the lead."""
        listed = getattr(self.generation, "forced_decoder_ids", None) or []
        # The target language's tag takes the place of the one that the model came with.
        first = None if self.is_multilingual else self.generation.forced_bos_token_id
        pairs = [(1, first), *listed]
        return {position: token for position, token in pairs if position and token is not None}

    @cached_property
    def special_tokens(self) -> set[int]:
        """The ids that an output's text leaves out."""
        added = self.tokeniser.added_tokens_decoder
        return {
            *self.tokeniser.all_special_ids,
            *(index for index in added if added[index].special),
        }

    def leads(self, sources: Sequences) -> Sequences:
        """What stands before each source's output: its prompt, or the forced tokens."""
        return (
            sources if self.is_decoder_only else Sequences.of([self.forced_tokens] * len(sources))
        )

    @cached_property
    def end_tokens(self) -> list[int]:
        """Every id that ends an output. The first stands for them all."""
        tokens = [*self.own_end_tokens, *self._stop_tokens]
        if not tokens:
            raise LengthlabError("this model names no end token; give the recipe a `stop` string")
        return list(dict.fromkeys(tokens))

    @property
    def own_end_tokens(self) -> list[int]:
        """Those with which the model itself means to end."""
        return [*self._end_of_turn(), *self.special_ids("eos_token_id")]

    def _end_of_turn(self) -> list[int]:
        """The special token that the chat template puts after an answer."""
        if not self.is_chat:
            return []
        answer = "lengthlab"
        turns = [{"role": "user", "content": "x"}, {"role": "assistant", "content": answer}]
        after = self._chat(turns).rpartition(answer)[2].strip()
        first = self.tokeniser(after, add_special_tokens=False)["input_ids"][:1]
        return [token for token in first if token in self.tokeniser.added_tokens_decoder]

    @cached_property
    def _stop_tokens(self) -> list[int]:
        """The tokens that begin with the stop string, and so add nothing to an output."""
        if not self.stop:
            return []
        texts = self.tokeniser.batch_decode([[index] for index in range(len(self.tokeniser))])
        return [index for index, text in enumerate(texts) if text.startswith(self.stop)]

    def have_stopped(self, outputs: list[list[int]]) -> list[bool]:
        """For each output, whether its last token completed the stop string."""
        assert self.stop
        # A token holds at least one byte, and one more keeps the first one's leading space.
        tails = [ids[-len(self.stop.encode()) - 1 :] for ids in outputs]
        return [self.stop in text for text in self.tokeniser.batch_decode(tails)]

    @cached_property
    def positions(self) -> int | None:
        """The most tokens of a lead and its output, if the model has a table of positions."""
        return table_positions(self.config, "decoder")

    @cached_property
    def source_positions(self) -> int | None:
        """The same for a source. An encoder's table may have another size."""
        return self.positions if self.is_decoder_only else table_positions(self.config, "encoder")

    @cached_property
    def stated_length(self) -> int:
        """The most tokens that the model's makers say it reads."""
        size = stated_positions(self.config, "decoder" if self.is_decoder_only else "encoder")
        return int(min(self.tokeniser.model_max_length, size or 2**31))

    def _chat(self, turns: list[dict[str, str]], **options: bool) -> str:
        try:
            text: str = self.tokeniser.apply_chat_template(
                turns, tokenize=False, strftime_now=_TEMPLATE_DATE.strftime, **options
            )
        except Exception as error:  # A template is a program, and may raise anything.
            raise LengthlabError(
                f"the chat template of {self.config.name_or_path} fails: {in_one_line(error)}; "
                "to go without it, set `chat: false` in the recipe, or pass --no-chat"
            ) from None
        return text

    def special_ids(self, key: str) -> list[int]:
        """The ids under this key, from the generation config, the config or else the tokeniser."""
        decoder = side_config(self.config, "decoder")
        for holder in (self.generation, self.config, decoder, self.tokeniser):
            value = getattr(holder, key, None)
            if value is not None:
                return list(value) if isinstance(value, list | tuple) else [value]
        return []

    def _first_of(self, *keys: str) -> int:
        for key in keys:
            if ids := self.special_ids(key):
                return ids[0]
        raise LengthlabError(f"this model's config needs one of {', '.join(keys)}")


def _reversed(tokeniser: Any) -> Any:
    """FSMT's tokeniser for the other direction. Its own gives a target the source's ids."""
    other = copy(tokeniser)
    other.src_lang, other.tgt_lang = tokeniser.tgt_lang, tokeniser.src_lang
    other.encoder = {token: index for index, token in tokeniser.decoder.items()}
    other.decoder = {index: token for token, index in tokeniser.encoder.items()}
    return other


def _default_prompt(config: Any, languages: tuple[str, str]) -> str:
    """The bare source, after the prefix that T5 lists for this pair of languages, if any."""
    tasks = getattr(config, "task_specific_params", None) or {}
    task = tasks.get("translation_{}_to_{}".format(*languages), {})
    return str(task.get("prefix", "")) + SOURCE_SLOT


def _tag(key: str, given: str | None, language: str, codes: Collection[str]) -> str:
    """The tag that was given, or else the one tag that is the language's: de, de_DE or deu_Latn."""
    wanted = given or language
    if wanted in codes:
        return wanted
    # A tag that names a region or a script never stands for another one.
    matching = []
    if wanted.isalpha() and language_of(wanted):
        matching = [code for code in codes if language_of(code) == language_of(wanted)]
    if len(matching) == 1:
        return matching[0]
    same_start = [code for code in codes if code[:2] == wanted[:2]]
    alike = sorted(matching or same_start or codes)
    raise LengthlabError(
        f"this model needs a language tag, and has none that is just {wanted!r}; "
        f"set {key} to one of its own, such as {', '.join(alike[:8])}"
    )
