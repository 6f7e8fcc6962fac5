"""PyTorch modules, each as a workload."""

import torch


class Spectrogram(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(128))
        self.head = torch.nn.Sequential(torch.nn.Linear(65, 32), torch.nn.GELU(), torch.nn.Linear(32, 4))

    def forward(self, audio):
        spectrum = torch.stft(audio, 128, 64, window=self.window, return_complex=True)
        power = torch.log1p(spectrum.abs()).transpose(1, 2)
        return self.head(power).mean(1)


class Gain(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.phase = torch.nn.Parameter(torch.linspace(0, 1, 512))

    def forward(self, rows):
        gain = torch.sin(torch.cos(torch.sin(torch.cos(self.phase * 3))))
        return rows * gain


def spectrogram():
    torch.manual_seed(0)
    return Spectrogram().eval(), (torch.randn(4, 4096),)


def recomputed():
    return torch.nn.Sequential(Gain()), (torch.ones(1024, 512),)


def transformer():
    from transformers import BertConfig, BertModel

    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 128}
    return BertModel(BertConfig(vocab_size=100, **sizes)).eval(), (torch.randint(0, 100, (4, 32)),)
