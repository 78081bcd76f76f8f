"""Train one of the reader's adapters, on one core.

python -m training.train --base english --task pairs
python -m training.train --base english --task pairs --refine --data DIR --epochs 1 --rate 6e-4
python -m training.train --base english --task messages --data DIR

The Makefile has the stages of each adapter.
"""

import argparse
import random
import time
from itertools import chain
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch.nn import functional

from training import messages, pairs
from training.model import Classifier
from user_memory.models.reader.bases import BASES, ENGLISH, Tokens, open_pretrained
from user_memory.models.reader.questions import ANSWERS, adapter_path

TASKS = {"pairs": pairs, "messages": messages}
BATCH = 24
SORTED_TOGETHER = 40 * BATCH  # batches of like lengths waste little on padding
WARM_UP = 0.05
SMOOTHING = 0.01

Batch = list[tuple[Tokens, list[int]]]  # each input with its right answers


def batches(examples: Batch, chance: random.Random) -> list[Batch]:
    """One epoch's examples in batches of like lengths, in random order."""
    chance.shuffle(examples)
    found = []
    for start in range(0, len(examples), SORTED_TOGETHER):
        chunk = sorted(examples[start : start + SORTED_TOGETHER], key=lambda e: len(e[0].ids))
        found += [chunk[first : first + BATCH] for first in range(0, len(chunk), BATCH)]
    chance.shuffle(found)
    return found


def fit(model: Classifier, steps: list[Batch], rate: float) -> None:
    """Train at a rate that rises briefly and then falls to nothing."""
    head = [value for name, value in model.named_parameters() if not name.startswith("layers.")]
    # Large steps would undo what a head already knows.
    head_rate = rate / 5 if model.has_trained_head else rate
    groups = [{"params": model.layers.parameters()}, {"params": head, "lr": head_rate}]
    optimiser = torch.optim.AdamW(groups, lr=rate, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (WARM_UP * len(steps)), 1 - step / len(steps))
    )
    started, losses = time.monotonic(), []
    for number, batch in enumerate(steps, 1):
        tokens, answers = zip(*batch, strict=True)
        right = torch.tensor([*chain(*answers)])
        loss = sum(
            functional.cross_entropy(
                logits, right, ignore_index=messages.DOUBTFUL, label_smoothing=SMOOTHING
            )
            for logits in model(tokens)
        )
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        losses.append(loss.item())
        if number % 50 == 0 or number == len(steps):
            minutes = (time.monotonic() - started) / 60
            mean = sum(losses[-50:]) / len(losses[-50:])
            print(f"step {number} of {len(steps)}, {minutes:.1f} min, loss {mean:.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base", choices=["english", "multilingual"], required=True)
    parser.add_argument("--task", choices=TASKS, required=True)
    parser.add_argument("--data", type=Path, help="the folder that holds real/")
    parser.add_argument("--refine", action="store_true", help="go on from the packaged adapter")
    parser.add_argument("--epochs", type=int, help="default: the task's own")
    parser.add_argument("--steps", type=int, help="train on this many of the batches only")
    parser.add_argument("--rate", type=float, default=1e-3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, help="default: the adapter in the package")
    options = parser.parse_args()
    by_part = options.task == "messages"
    if (by_part or options.refine) and not options.data:
        parser.error("--task messages and --refine need --data")

    torch.set_num_threads(1)
    torch.manual_seed(options.seed)
    chance = random.Random(options.seed)
    base, task = BASES[options.base], TASKS[options.task]
    pretrained = open_pretrained(base.name, None)
    steps = []
    for _ in range(options.epochs or task.EPOCHS):
        if by_part:
            passages = messages.examples(chance, options.data, other_languages=base is not ENGLISH)
            encoded = [(pretrained.tokens_in_parts(*each), answers) for each, answers in passages]
        else:
            examples = (
                pairs.refining_examples(chance, options.data, other_languages=base is not ENGLISH)
                if options.refine
                else pairs.examples(chance, other_languages=base is not ENGLISH)
            )
            encoded = [(pretrained.tokens(one, other), [answer]) for one, other, answer in examples]
        steps += batches(encoded, chance)

    # bfloat16 is twice as fast on a processor that has it, and far slower on one that has not.
    kind = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    model = Classifier(pretrained, ANSWERS[options.task], kind, by_part=by_part)
    if options.refine:
        model.load_adapter(load_file(adapter_path(base, options.task)))
    fit(model, steps[: options.steps], options.rate)
    output = options.output or adapter_path(base, options.task)
    output.parent.mkdir(exist_ok=True)
    save_file(model.adapter(), output)
    print(f"Wrote {output}")


if __name__ == "__main__":
    main()
