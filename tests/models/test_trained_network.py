import pytest

torch = pytest.importorskip("torch")

from burnish.models.trained.attention import attend  # noqa: E402
from burnish.models.trained.network import Shape, SmallNetwork  # noqa: E402


def by_definition(queries, keys, values, window):
    outputs = []
    for now in range(queries.shape[1]):
        left, total = 1, 0
        for then in range(now, min(now + window, keys.shape[1])):
            share = (queries[:, now] * keys[:, then]).sum(-1, keepdim=True).sigmoid()
            total, left = total + left * share * values[:, then], left * (1 - share)
        outputs.append(total)
    return torch.stack(outputs, 1)


@pytest.mark.parametrize("window", [3, 100])
def test_attention_and_its_written_out_gradient_match_the_definition(window):
    torch.manual_seed(0)
    inputs = [torch.randn(2, 55, 4, dtype=torch.float64, requires_grad=True) for _ in range(3)]
    ours, plain = attend(*inputs, window), by_definition(*inputs, window)
    torch.testing.assert_close(ours, plain)
    incoming = torch.randn_like(ours)
    torch.testing.assert_close(*(torch.autograd.grad(result, inputs, incoming) for result in (ours, plain)))


def streamed(network, tokens, prefill):
    stream = network.stream()
    return torch.stack([stream.feed(part) for part in (tokens[:, :prefill], *tokens[:, prefill:].split(1, 1))], 1)


@pytest.mark.parametrize("window", [5, 1024])
def test_the_cache_gives_the_logits_of_a_whole_pass(window):
    torch.manual_seed(0)
    network = SmallNetwork(Shape(width=16, layers=2, window=window), [token < 4 for token in range(12)])
    tokens = torch.randint(1, 12, (3, 170))
    with torch.no_grad():
        torch.testing.assert_close(streamed(network, tokens, 9), network(tokens)[:, 8:], atol=1e-4, rtol=1e-4)


def test_dropping_rows_leaves_the_others_as_they_were():
    torch.manual_seed(0)
    network = SmallNetwork(Shape(width=16, layers=2), [token < 4 for token in range(12)])
    tokens, stream = torch.randint(1, 12, (3, 40)), network.stream()
    with torch.no_grad():
        stream.feed(tokens[:, :20])
        stream.keep(torch.tensor([0, 2]))
        torch.testing.assert_close(stream.feed(tokens[[0, 2], 20:]), network(tokens)[[0, 2], -1])


@pytest.mark.parametrize("family", ["GPT2", "Llama"])
def test_a_hub_network_reads_on_past_its_window(family):
    transformers = pytest.importorskip("transformers")
    from burnish.models.trained.hub import HubNetwork

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = getattr(transformers, f"{family}Config")(vocab_size=12, max_position_embeddings=16, **sizes)
    network = HubNetwork(transformers.AutoModelForCausalLM.from_config(config), window=1024).eval()
    tokens = torch.randint(12, (2, 40))
    with torch.no_grad():
        logits = streamed(network, tokens, 1)
        torch.testing.assert_close(logits[:, :16], network(tokens[:, :16]))
        marker_and_latest = torch.cat([tokens[:, :1], tokens[:, 5:20]], 1)
        torch.testing.assert_close(logits[:, 16:20], network(marker_and_latest)[:, -4:])
    assert logits.shape == (2, 40, 12)
