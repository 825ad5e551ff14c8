"""Random specs that use the language's structure: blocks, conditions, repeats, labels inside steps and sharing."""

import random

LABELS = ["main", "skip", "x", "out", "class", "train", "layer", "F", "index_", "é", "self", "sum"]


def random_spec(seed):
    """Every step keeps the size and the 4 channels, so that any two labels can be merged."""
    choose = random.Random(seed)
    blocks, inside = [], {}

    def body(callable_blocks, numbers, tensors, acts):
        steps, labels, lists = [], [], []
        for label in choose.sample(LABELS, choose.randint(1, 4)):
            known, number = ["input", *tensors, *labels], lambda: choose.choice([*numbers, "1", "2"])
            condition = choose.choice(["", "", f" if {number()} > 1", f" if {number()} == 1"])
            calls = [choose.choice(known)] if choose.random() < 0.5 else []
            for _ in range(choose.randint(1, 2)):
                repeat = choose.choice(["", "", f", repeat={number()}", f", repeat={number()} + 2"])
                own = (
                    choose.choice([number(), "index + 1", "1 + index % 2", "2 if index == 0 else 1"])
                    if repeat
                    else number()
                )
                start = number()
                options = [
                    f"conv(4, 2*({own}) - 1, padding=same{repeat})",
                    f"conv(3*{number()}, {number()}, padding=same) -> batchnorm -> conv(4, 1)",
                    f"conv(4, 1, share={choose.choice(['self.w', 'w'])})",
                    f"conv(4, 2, padding=same, share=self.v) -> {choose.choice(acts)}",
                    f"conv(8, 1) -> slice({start}, {start} + 4)",
                    choose.choice(acts),
                ]
                for name in callable_blocks * 2:
                    options.append(f"{name}({own}, {choose.choice(known)}, {choose.choice(acts)}{repeat})")
                calls.append(choose.choice(options))
            name = calls[-1].partition("(")[0]
            if name in inside and not condition and choose.random() < 0.6:
                part = choose.choice(inside[name])
                lists.append(f"{label}.{part}")
            steps.append(f"{label}: {' -> '.join(calls)}{condition}")
            labels.append(label)
        steps.append(f"{choose.choice(['add', 'add', 'concat'])}({', '.join([*labels, *lists, *tensors, 'input'])})")
        steps[-1] += " -> conv(4, 1)" if "concat" in steps[-1] else " -> tanh"
        return steps, labels + lists

    for number in range(choose.randint(1, 3)):
        steps, inside_it = body(list(inside), ["n"], ["other"], ["act", "sigmoid"])
        inside[f"block{number}"] = inside_it
        blocks.append(f"  block{number}(n, other, act):\n" + "".join(f"    - {step}\n" for step in steps))
    steps, _ = body(list(inside) * 2, [], [], ["relu", "gelu", "abs"])
    return f"input: [4, 6, 6]\nblocks:\n{''.join(blocks)}layers:\n" + "".join(f"  - {step}\n" for step in steps)
