"""A small image classifier in the style of MobileNet."""

import flax.linen as nn


class Block(nn.Module):
    channels: int

    @nn.compact
    def __call__(self, x):
        x = nn.Conv(x.shape[-1], (3, 3), feature_group_count=x.shape[-1])(x)
        x = nn.Dense(self.channels)(nn.gelu(x))
        return nn.avg_pool(nn.relu(x), (2, 2), (2, 2))


class Classifier(nn.Module):
    @nn.compact
    def __call__(self, images):
        x = nn.Dense(32)(images)
        for channels in (64, 128):
            x = Block(channels)(x)
        return nn.Dense(10)(x.mean((1, 2)))
