"""Truncated backpropagation through time."""

from satrnn.training._train import Epoch, TrainingInterrupted, train

__all__ = ["Epoch", "TrainingInterrupted", "train"]
