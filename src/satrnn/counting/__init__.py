"""What a text alone says: counted models, informative offsets, and mutual information.

No network is involved, so these are the baselines to hold one against. `ngram` and `skipgram` count
what follows each context, `greedy_offsets` finds the earlier bytes that say most, and `pmi` and
`synergy` measure what one or two of them say. An offset counts back from the target: offset 1 is
the previous byte. All take one text of bytes, of at most 100 MB.
"""

from satrnn.counting._greedy_offsets import greedy_offsets
from satrnn.counting._ngram import Counts, ngram, skipgram
from satrnn.counting._pmi import Pmi, pmi
from satrnn.counting._synergy import Synergy, synergy

__all__ = ["Counts", "Pmi", "Synergy", "greedy_offsets", "ngram", "pmi", "skipgram", "synergy"]
