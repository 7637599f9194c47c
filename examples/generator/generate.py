#!/usr/bin/env python3
"""Finishes sentences with a character-level model: prefill, sampling and beam search."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import numpy.typing as npt
import rnnvm

ALPHABET = " .abcdefghijklmnopqrstuvwxyz"
LONGEST = 80


def feed(context: rnnvm.Context, texts: Sequence[str]) -> npt.NDArray[np.float32]:
    """Gives each row its text, and returns the log probabilities of its next character.

    The texts may differ in length. A row that gets none keeps its state, and returns zeros.
    """
    lengths = np.array([len(text) for text in texts], np.int64)
    characters = np.zeros((len(texts), lengths.max()), np.int64)
    for row, text in enumerate(texts):
        characters[row, : len(text)] = [ALPHABET.index(character) for character in text]
    return context(characters, lengths)[np.arange(len(texts)), lengths - 1]


def sample(program: rnnvm.Program, prompts: Sequence[str], temperature: float = 0.5) -> list[str]:
    """Finishes all the prompts in one batch. A row that has finished stays idle."""
    random = np.random.default_rng(0)
    context = program.context()
    texts = new = list(prompts)
    for _ in range(LONGEST):
        scores = feed(context, new) / temperature
        # The largest score after Gumbel noise is a sample of the softmax.
        picks = (scores + random.gumbel(size=scores.shape)).argmax(1)
        new = [
            "" if text.endswith(".") else ALPHABET[k] for text, k in zip(texts, picks, strict=True)
        ]
        if not any(new):
            break
        texts = [text + more for text, more in zip(texts, new, strict=True)]
    return texts


def beam_search(program: rnnvm.Program, prompt: str, width: int = 8) -> list[tuple[float, str]]:
    """Likely endings of the prompt, each after its log probability, best first."""
    context = program.context()
    beams = [(0.0, prompt)]
    new = [prompt]
    finished: list[tuple[float, str]] = []
    for _ in range(LONGEST):
        scores = feed(context, new) + np.array([[score] for score, _ in beams])
        best = np.argsort(-scores, axis=None)[: width - len(finished)]
        parents, survivors = [], []
        for parent, k in zip(*np.unravel_index(best, scores.shape), strict=True):
            beam = (float(scores[parent, k]), beams[parent][1] + ALPHABET[k])
            if ALPHABET[k] == ".":
                finished.append(beam)
            else:
                parents.append(int(parent))
                survivors.append(beam)
        if not survivors:
            break
        # One call forks the good beams, drops the others and shrinks the batch.
        context.select_rows(parents)
        beams = survivors
        new = [text[-1] for _, text in beams]
    return sorted(finished, reverse=True)


def load() -> rnnvm.Program:
    model = Path(__file__).with_name("generator.pt")
    return rnnvm.compile(model, inputs="B,T:i64", stream=True, ragged=True)


def main() -> None:
    prompts = sys.argv[1:] or ["the old owl ", "the small otter often ", "the "]
    if not all(prompt and set(prompt) <= set(ALPHABET) for prompt in prompts):
        sys.exit("a prompt is one or more lower-case letters, spaces and full stops")
    program = load()
    print("Sampled:", *sample(program, prompts), sep="\n  ")
    print("Beam search:")
    for score, text in beam_search(program, prompts[0]):
        print(f"  {score:6.2f}  {text}")


if __name__ == "__main__":
    main()
