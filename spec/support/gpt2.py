"""Writes a tiny seeded GPT-2 into a folder, and the logits that NumPy gives it: gpt2.py FOLDER

The weights are written three times, as F32, F16 and BF16, and are exact in all three.
"""
import json
import struct
import sys
from pathlib import Path

import numpy as np

WIDTH, HEADS, LAYERS, CONTEXT = 48, 2, 2, 300
MERGES = ["Ġ t", "h e", "Ġt he", "a a", "aa a", "' s", "Ã ©", "1 2", "Ġ Ġ", "e 1", "© !", "a Ã©"]

visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
spare = iter(range(256, 512))
spellings = [chr(byte if byte in visible else next(spare)) for byte in range(256)]
spellings += [merge.replace(" ", "") for merge in MERGES] + ["<|endoftext|>"]

random = np.random.default_rng(5)
tensors = {}


def draw(name, shape, scale, mean):
    tensors[name] = np.round(random.normal(mean, scale, shape) * 64) / 64


def draw_layer(name, shape, mean=0.02):
    draw(name + ".weight", shape, 0.2, mean)
    draw(name + ".bias", shape[-1], 0.2, 0.1)


draw("wte.weight", (len(spellings), WIDTH), 0.3, 0.1)
tensors["wte.weight"][128:256] /= 8  # so the likeliest tokens are whole characters, which a text tells apart
draw("wpe.weight", (CONTEXT, WIDTH), 0.5, 0.1)
draw_layer("ln_f", (WIDTH,), 1)
for i in range(LAYERS):
    for part in ("ln_1", "ln_2"):
        draw_layer(f"h.{i}.{part}", (WIDTH,), 1)
    for part, inputs, outputs in (("attn.c_attn", 1, 3), ("attn.c_proj", 1, 1), ("mlp.c_fc", 1, 4), ("mlp.c_proj", 4, 1)):
        draw_layer(f"h.{i}.{part}", (inputs * WIDTH, outputs * WIDTH))


def norm(name, x):
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 0.01)
    return x * tensors[name + ".weight"] + tensors[name + ".bias"]


def linear(name, x):
    return x @ tensors[name + ".weight"] + tensors[name + ".bias"]


def logits(ids):
    count = len(ids)
    x = tensors["wte.weight"][ids] + tensors["wpe.weight"][:count]
    for i in range(LAYERS):
        q, k, v = linear(f"h.{i}.attn.c_attn", norm(f"h.{i}.ln_1", x)).reshape(count, 3, HEADS, -1).transpose(1, 2, 0, 3)
        shares = np.tril(np.exp(q @ k.swapaxes(1, 2) / np.sqrt(WIDTH / HEADS)))
        x = x + linear(f"h.{i}.attn.c_proj", (shares / shares.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(count, -1))
        y = linear(f"h.{i}.mlp.c_fc", norm(f"h.{i}.ln_2", x))
        x = x + linear(f"h.{i}.mlp.c_proj", y / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3))))
    return norm("ln_f", x) @ tensors["wte.weight"].T


def write_tensors(path, dtype, prefix, convert):
    header, data = {}, b""
    for name, tensor in tensors.items():
        stored = convert(tensor).tobytes()
        header[prefix + name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": [len(data), len(data) + len(stored)]}
        data += stored
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


folder = Path(sys.argv[1])
write_tensors(folder / "model.safetensors", "F32", "", lambda x: x.astype("<f4"))
write_tensors(folder / "f16.safetensors", "F16", "transformer.", lambda x: x.astype("<f2"))
write_tensors(folder / "bf16.safetensors", "BF16", "", lambda x: (x.astype("<f4").view("<u4") >> 16).astype("<u2"))
(folder / "config.json").write_text(json.dumps({
    "n_embd": WIDTH, "n_head": HEADS, "n_layer": LAYERS, "n_positions": CONTEXT, "vocab_size": len(spellings),
    "layer_norm_epsilon": 0.01, "activation_function": "gelu_new"}))
(folder / "tokenizer.json").write_text(json.dumps({"model": {"vocab": {s: i for i, s in enumerate(spellings)}, "merges": MERGES}}))

given, greedy = random.integers(len(spellings), size=CONTEXT), list(b"Hi")
for _ in range(12):
    greedy.append(logits(greedy)[-1].argmax())
np.savez(folder / "expected.npz", tokens=given + 1, logits=logits(given), greedy=np.array(greedy) + 1)
