"""The co-expression network and the denoiser's networks on a GPU, beside the same machine's processor."""

from functools import partial

from harness import duration, ratio, seconds
from modules import simulate

from skfrna import PreffectImputer, WGCNATransformer
from skfrna.datasets import make_ffpe_cohort

if __name__ == "__main__":
    print("| Work | Size | GPU | Processor | Ratio |\n|---|---|---|---|---|")
    networks = partial(PreffectImputer, model="vae", max_epochs=20, random_state=0)
    cases = [
        *(("`WGCNATransformer.fit`", partial(WGCNATransformer, n_jobs=-1), simulate(300, n)) for n in (5000, 20_000)),
        *(
            ("`PreffectImputer.fit`, 20 epochs", networks, make_ffpe_cohort(500, n, random_state=0).counts)
            for n in (300, 5000)
        ),
    ]
    for work, estimator, X in cases:
        fits = [partial(estimator(device=device).fit, X) for device in ("cuda", "cpu")]
        # The first call starts CUDA and compiles the kernels.
        on_gpu, on_cpu = (min(seconds(fit) for _ in range(2)) for fit in fits)
        cells = work, f"{len(X)} × {X.shape[1]:,}", duration(on_gpu), duration(on_cpu), ratio(on_cpu / on_gpu)
        print(f"| {' | '.join(cells)} |", flush=True)
