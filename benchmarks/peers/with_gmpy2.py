"""The forward pass as a plain loop over MPFR numbers, using gmpy2's correctly rounded sum."""

from operator import mul

import gmpy2


def bpc(model, text, precision=256):
    with gmpy2.context(precision=precision):
        Wh, Wy = ([list(map(gmpy2.mpfr, row)) for row in w.tolist()] for w in (model.Wh, model.Wy))
        bh, by = (list(map(gmpy2.mpfr, bias.tolist())) for bias in (model.bh, model.by))
        x, h, costs = (
            [model.vocab.index(byte) for byte in bytes(text)],
            [gmpy2.mpfr(0)] * model.hidden,
            [],
        )
        for t in range(len(x) - 1):
            terms = zip(Wh, bh, model.Wx[:, x[t]].tolist(), strict=True)
            h = [
                gmpy2.tanh(gmpy2.fsum(map(mul, row, h, strict=True)) + b + w) for row, b, w in terms
            ]
            logits = [
                gmpy2.fsum(map(mul, row, h, strict=True)) + b for row, b in zip(Wy, by, strict=True)
            ]
            costs.append(gmpy2.log(gmpy2.fsum(map(gmpy2.exp, logits))) - logits[x[t + 1]])
        return gmpy2.fsum(costs) / len(costs) / gmpy2.const_log2()
