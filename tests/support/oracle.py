"""Transformers used as its own documentation shows, one sentence at a time, with no lengthlab."""

import numpy as np
import torch
import transformers as hf


class Oracle:
    def __init__(self, folder, prompt="{source}", end_of_turn=None):
        self.tokeniser, self.prompt = hf.AutoTokenizer.from_pretrained(folder), prompt
        self.is_seq2seq = hf.AutoConfig.from_pretrained(folder).is_encoder_decoder
        kind = hf.AutoModelForSeq2SeqLM if self.is_seq2seq else hf.AutoModelForCausalLM
        self.network = kind.from_pretrained(folder, dtype=torch.float32).eval()
        generation = self.network.generation_config
        self.ends = set(np.ravel(generation.eos_token_id).tolist())
        if end_of_turn:
            self.ends.add(self.tokeniser.convert_tokens_to_ids(end_of_turn))
        self.forced = generation.forced_bos_token_id
        if hasattr(self.tokeniser, "get_lang_id"):
            self.tokeniser.src_lang, self.tokeniser.tgt_lang = "de", "en"
            self.forced = self.tokeniser.get_lang_id("en")
        generation.forced_eos_token_id = None

    def read(self, source):
        text = self.prompt.replace("{source}", source)
        if self.tokeniser.chat_template:
            turns = [{"role": "user", "content": text}]
            options = {"add_generation_prompt": True, "return_dict": True, "return_tensors": "pt"}
            return self.tokeniser.apply_chat_template(turns, **options)["input_ids"]
        return self.tokeniser(text, return_tensors="pt")["input_ids"]

    @torch.no_grad()
    def log_probs(self, source, target):
        """Of each of the target's tokens, and then of ending."""
        ids = self.read(source)
        if self.is_seq2seq:
            labels = self.tokeniser(text_target=target, return_tensors="pt")["input_ids"]
            skipped = int(self.forced is not None)
            logits, tokens = self.network(ids, labels=labels).logits[0, skipped:], labels[0]
            tokens = tokens[skipped:-1]
        else:
            space = "" if self.tokeniser.chat_template else " "
            tokens = torch.tensor(self.tokeniser.encode(space + target, add_special_tokens=False))
            logits = self.network(torch.cat([ids[0], tokens])[None]).logits[0, ids.size(1) - 1 :]
        table = logits.double().log_softmax(-1)
        written = table[:-1].gather(1, tokens[:, None])[:, 0]
        return np.append(written, table[-1, list(self.ends)].logsumexp(0))

    def greedy(self, source, max_length):
        ids, forced = self.read(source), self.forced is not None
        written = self.network.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            do_sample=False,
            num_beams=1,
            max_new_tokens=max_length + forced,
            eos_token_id=list(self.ends),
            forced_bos_token_id=self.forced,
        )[0, 1 + forced if self.is_seq2seq else ids.size(1) :].tolist()
        return [token for token in written if token not in self.ends]

    def along(self, source, tokens):
        """[tokens + 1, vocabulary]: what `generate` draws from, when made to write these tokens."""
        ids, seen = self.read(source), []

        def force(_, scores):
            seen.append(scores[0].log_softmax(-1))
            forced = torch.zeros_like(scores)
            forced[0, [*tokens, 0][len(seen) - 1]] = 1
            return forced

        self.network.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            logits_processor=[force],
            max_new_tokens=len(tokens) + 1,
        )
        return torch.stack(seen)

    def log_prob(self, source, output):
        """Of one of our outputs, by `along`."""
        table = self.along(source, output.tokens)
        ending = 0 if output.capped else table[-1, list(self.ends)].logsumexp(0)
        return float(table[range(len(output.tokens)), list(output.tokens)].sum() + ending)

    def text(self, ids):
        return " ".join(self.tokeniser.decode(ids, skip_special_tokens=True).split())
