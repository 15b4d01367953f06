"""Write the outputs of two small models, on which the measure `looping` is calibrated.

    python benchmarks/loop_outputs.py > outputs.jsonl

The copy in loops/ is the one that loops/labels.csv describes. Another machine may write other text.
"""

import json
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

FOLDER = Path(__file__).parent / "loops"
PROMPTS = {
    "openai-community/gpt2": "openings.txt",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "requests.txt",
}
DECODERS = {
    "greedy": {"do_sample": False},
    "sample": {"do_sample": True, "temperature": 0.6, "top_k": 40},
}
TOKENS, BATCH = 200, 30


def write_outputs(name: str, prompts: list[str]) -> None:
    tokeniser = AutoTokenizer.from_pretrained(name, padding_side="left")
    tokeniser.pad_token = tokeniser.eos_token
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    if tokeniser.chat_template:
        chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
        prompts = tokeniser.apply_chat_template(chats, tokenize=False, add_generation_prompt=True)
    for decoder, settings in DECODERS.items():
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


if __name__ == "__main__":
    for model_name, file in PROMPTS.items():
        lines = (FOLDER / file).read_text(encoding="utf-8").splitlines()
        write_outputs(model_name, [line.replace("\\n", "\n") for line in lines])
