"""PyTorch's time for a token of GPT-2, for gpt2.lua: gpt2.py cuda|cpu POSITIONS

On CUDA the weights are f16, each block is compiled, and a token is one CUDA graph. On the CPU it runs eagerly,
with f32 and then with f16 weights.
"""
import sys
import time

import torch
from torch.nn import functional

WIDTH, HEADS, LAYERS, VOCABULARY = 768, 12, 12, 50257
DEVICE, POSITIONS = sys.argv[1], int(sys.argv[2])


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first_norm, self.second_norm = torch.nn.LayerNorm(WIDTH), torch.nn.LayerNorm(WIDTH)
        self.attention, self.merge = torch.nn.Linear(WIDTH, 3 * WIDTH), torch.nn.Linear(WIDTH, WIDTH)
        self.expand, self.contract = torch.nn.Linear(WIDTH, 4 * WIDTH), torch.nn.Linear(4 * WIDTH, WIDTH)
        for name in ("keys", "values"):
            self.register_buffer(name, torch.zeros(1, HEADS, POSITIONS, WIDTH // HEADS))

    def forward(self, x, position, seen):
        query, key, value = self.attention(self.first_norm(x)).view(3, 1, HEADS, 1, -1)
        self.keys.index_copy_(2, position, key)
        self.values.index_copy_(2, position, value)
        x = x + self.merge(functional.scaled_dot_product_attention(query, self.keys, self.values, seen).reshape(1, WIDTH))
        return x + self.contract(functional.gelu(self.expand(self.second_norm(x)), approximate="tanh"))


def make_step(dtype, prepare):
    blocks = [prepare(Block().to(dtype)) for _ in range(LAYERS)]
    embedding, places = ((torch.randn(rows, WIDTH) * 0.02).to(dtype) for rows in (VOCABULARY, 1024))
    norm, positions = torch.nn.LayerNorm(WIDTH).to(dtype), torch.arange(POSITIONS).view(1, 1, 1, -1)
    token, position = torch.zeros(1).long(), torch.zeros(1).long()

    def step():
        x, seen = embedding[token] + places[position], positions <= position
        for block in blocks:
            x = block(x, position, seen)
        token.copy_(functional.linear(norm(x), embedding).argmax(1))
        position.add_(1).remainder_(POSITIONS)

    for _ in range(3):
        step()
    return step


def best_time(step, wait):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        for _ in range(POSITIONS):
            step()
        wait()
        times.append((time.perf_counter() - start) / POSITIONS)
    return min(times)


torch.set_default_device(DEVICE)
torch.set_grad_enabled(False)
torch.manual_seed(1)
if DEVICE == "cuda":
    tuned = {"coordinate_descent_tuning": True}
    whole = make_step(torch.float16, lambda block: torch.compile(block, fullgraph=True, options=tuned))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        whole()
    print("f16", best_time(graph.replay, torch.cuda.synchronize))
else:
    for label, dtype in (("f32", torch.float32), ("f16", torch.float16)):
        print(label, best_time(make_step(dtype, lambda block: block), lambda: None), flush=True)
