"""Write the outputs of two small models, on which the measure `looping` is calibrated.

    python benchmarks/loop_outputs.py benchmarks/loops/dev greedy sample > outputs.jsonl
    python benchmarks/loop_outputs.py benchmarks/loops/held-out greedy > outputs.jsonl

A folder's labels.csv describes the copy beside it. Another machine may write other text.
"""

import argparse
import json
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

PROMPTS = {
    "openai-community/gpt2": "openings.txt",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "requests.txt",
}
DECODERS = {
    "greedy": {"do_sample": False},
    "sample": {"do_sample": True, "temperature": 0.6, "top_k": 40},
}
TOKENS, BATCH = 200, 30


def write_outputs(name: str, prompts: list[str], decoders: list[str]) -> None:
    tokeniser = AutoTokenizer.from_pretrained(name, padding_side="left")
    tokeniser.pad_token = tokeniser.eos_token
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    if tokeniser.chat_template:
        chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
        prompts = tokeniser.apply_chat_template(chats, tokenize=False, add_generation_prompt=True)
    for decoder in decoders:
        settings = DECODERS[decoder]
        torch.manual_seed(0)
        for first in range(0, len(prompts), BATCH):
            numbers = range(first, min(first + BATCH, len(prompts)))
            texts = [prompts[number] for number in numbers]
            batch = tokeniser(texts, return_tensors="pt", padding=True)
            written = model.generate(
                **batch, **settings, max_new_tokens=TOKENS, pad_token_id=tokeniser.pad_token_id
            )
            for number, ids in zip(numbers, written[:, batch.input_ids.shape[1] :], strict=True):
                row = {"model": name.split("/")[1], "decoder": decoder, "prompt": number + 1}
                text = " ".join(tokeniser.decode(ids, skip_special_tokens=True).split())
                print(json.dumps({**row, "text": text}, ensure_ascii=False), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the prompts are")
    parser.add_argument("decoders", nargs="+", choices=DECODERS)
    options = parser.parse_args()
    for name, file in PROMPTS.items():
        lines = (options.folder / file).read_text(encoding="utf-8").splitlines()
        write_outputs(name, [line.replace("\\n", "\n") for line in lines], options.decoders)


if __name__ == "__main__":
    main()
