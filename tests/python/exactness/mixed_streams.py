"""Runs a streaming program through a server's life, against a function of whole recordings."""

import numpy as np
import rnnvm


def compile_stream(model, **options):
    """Takes the delay that the refusal asks for."""
    try:
        return rnnvm.compile(model, stream=True, **options)
    except rnnvm.Error as error:
        asked = str(error).replace("=", " ").split("delay ")[-1].split()[0].strip(".,")
        if not asked.isdigit():
            raise
        return rnnvm.compile(model, stream=True, delay=int(asked), **options)


def serve(program, whole, features, is_ragged, tolerance, seed):
    """Rows advance, fork, reset and change context. `whole` maps [1, T, F] to [1, N, C]."""
    random = np.random.default_rng(seed)
    context = rnnvm.load(bytes(program)).context()
    rows = [([], []) for _ in range(3)]  # Each has its pieces in and out.
    finished = []
    for call in range(9):
        hops = int(random.integers(1, 5))
        x = random.standard_normal((len(rows), hops * program.hop, features)).astype("f")
        real = random.integers(0, hops + 1, len(rows)) if is_ragged else [hops] * len(rows)
        for row, count in enumerate(real):
            x[row, count * program.hop :] = np.nan
        y = context(x, real * program.hop) if is_ragged else context(x)
        for (heard, said), count, piece, answer in zip(rows, real, x, y, strict=True):
            heard.append(piece[: count * program.hop])
            said.append(answer[: count * len(answer) // hops])
        if call == 2:
            finished += rows
            context.select_rows([2, -1, 0, 2])
            rows = [tuple(map(list, rows[k])) if k >= 0 else ([], []) for k in (2, -1, 0, 2)]
        elif call == 4:
            context.restore_state(context.save_state(0), 3)
            context.reset_state(0)
            rows[0], rows[3] = ([], []), rows[0]
        elif call == 6:
            context, saved = program.context(), context.save_state()
            context.restore_state(saved)

    compared = 0
    for heard, said in finished + rows:
        got = np.concatenate(said)
        # Later input changes nothing that has come out, and gives the model enough to run on.
        tail = random.standard_normal((16 * program.hop, features)).astype("f")
        want = np.asarray(whole(np.concatenate([*heard, tail])[None]))[0]
        want = np.concatenate([np.zeros((program.delay, want.shape[1])), want])[: len(got)]
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
        compared += len(got[program.delay :])
    assert compared > 0
