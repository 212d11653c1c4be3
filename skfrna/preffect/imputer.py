"""The estimator."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, Self, TypeVar, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils import Bunch, check_random_state
from sklearn.utils.validation import check_is_fitted

from skfrna.cohort.annotations import sample_ids
from skfrna.cohort.design import as_names, check_not_the_outcome
from skfrna.cohort.names import as_output, gene_names, wrap_like
from skfrna.cohort.validation import CohortEstimator, check_choice, check_cohort, check_number
from skfrna.preffect import input_counts, outputs
from skfrna.preffect.covariates import BatchName, HandleUnknown
from skfrna.preffect.fit import FitSettings, adapt_to_batches, fine_tune, first_fit
from skfrna.preffect.fitted_model import Model, Structure
from skfrna.preffect.holdout import MIN_SAMPLES
from skfrna.preffect.linear.fit import BYTES_PER_COUNT
from skfrna.preffect.linear.model import LinearModel
from skfrna.preffect.neighbours import Graph
from skfrna.preffect.outputs import LibrarySize, Output
from skfrna.preffect.parameters import check_parameters, check_structure, structure_of, training_of
from skfrna.preffect.predict import Block, Prediction, Predictor
from skfrna.preffect.reference import read_reference
from skfrna.preffect.saved import SCHEMA
from skfrna.preffect.tissues import per_tissue, split_columns
from skfrna.preffect.vae.settings import Callbacks, ModelName, Optimizer
from skfrna.runtime import require_memory
from skfrna.runtime.devices import Device
from skfrna.typing import Cohort, FloatArray, NameArray, Outcome, Seed

if TYPE_CHECKING:
    from skorch import NeuralNet

Result = TypeVar("Result")

# The draws, and three working arrays like them.
_BYTES_PER_DRAW = 32
# The blocks, and the table that is made of them.
_BYTES_PER_EDGE = 16


class PreffectImputer(TransformerMixin, CohortEstimator):
    """Denoise counts, fill missing values, and repair batch effects and FFPE damage.

    A low-rank regression, the linear path, predicts each count from the sample's other genes and the other samples.
    If it underfits, or with a graph or matched tissues, the networks of a conditional VAE correct it, as in PREFFECT
    (Mucaki et al. 2025). They learn only from held-out counts, which also choose rank, penalty and stopping.

    Parameters
    ----------
    likelihood : {"nb", "zinb"}, default="nb"
    batch : str or dict, optional
        The annotation that holds the batch, which is removed. A dict gives one for each tissue. A batch of one sample
        is taken as the average batch.
    remove, preserve : str or list of str, optional
        Further technical annotations to remove, and biology to model and keep. Numeric or categorical.
    reference : optional
        The batch of frozen samples to repair the others towards, or ``"reference_cohort"`` for that cohort. In the
        denoised output, each other sample loses its own amount of damage and of noise. The other outputs are only
        shifted to it, as all are if it is changed after `fit`. By default all are shifted to the average batch.
    handle_unknown : {"error", "average"}, default="error"
        What to do with a batch unseen in `fit`.
    graph : None, "knn", DataFrame or dict, default=None
        A sample graph to attend over: the nearest training samples, or symmetric weights labelled by sample id.
        A dict gives one for each tissue. Self-edges are ignored, an isolated sample rests on its own counts, and one
        with edges and no counts is placed among its neighbours. A sample that the graph lacks is an error.
    tissues : list of str, optional
        Matched tissues, whose columns are named ``tissue:gene``. The count outputs hold the first. A column of no
        named tissue is an error.
    output : {"denoised", "imputed", "expected", "frequencies", "latent"}, default="denoised"
        Each rate given its count, unbiased on the log scale; the counts with only their missing values filled (and
        so not adjusted); the model's means; those as shares of 1; or `n_latent` coordinates. Fractional counts are
        not rounded. A sample of zeros stays zeros, and a sample of NaN gets the cohort's typical profile.
    missing_values : float, default=np.nan
        The value that marks a missing count. NaN always does.
    device : "auto", str or torch.device, default="auto"
        Where the networks run. ``"auto"`` takes a CUDA device if there is one.
    warm_start : bool, default=False
        Whether a further `fit` fine-tunes the model on a new cohort, with the same genes, annotations, likelihood and
        layer sizes. The earlier samples keep informing the covariance, the dispersions and the networks start from
        their earlier values, and the latent axes stay. With `batch`, new batches are learned, known ones keep their
        effects, and the output stays adjusted to the first cohort. Without it, the gene levels become the new
        cohort's. A model from ``for_sharing`` cannot tell if the new cohort repeats some of its own samples.
    random_state : int, RandomState or None
    model : {"auto", "linear", "vae"}, default="auto"
        ``"linear"`` never trains the networks, and ``"vae"`` always does. ``"auto"`` does where they can help: with a
        graph, matched tissues, `callbacks` or a number for `max_epochs`, or if the hidden counts show that the linear
        path understates fold changes.
    reference_cohort : DataFrame, optional
        Counts of other samples of the same tissue, which show a small cohort how genes vary together. They may have
        other genes, which are matched by name, and may come from any batch. Gene levels stay those of `X`,
        unless `reference` names this cohort. One that holds samples of `X` is refused.
    library_size : {"latent", "observed"}, default="latent"
        Whether each sample's depth is inferred from all its genes, or its means must add up to its total count.
    rank : int, optional
    penalty : float, optional
        The linear path's number of components and ridge penalty. By default they are chosen on held-out counts.
    n_latent, n_hidden, n_layers : int, default=20, 32, 1
        The size of the latent space, and the width and number of the encoder's and the decoder's hidden layers.
    n_neighbors, n_heads : int, default=15, 4
        The neighbours under ``graph="knn"``, and the attention heads.
    kl_weight : float, default=0.001
        The weight of the KL term against the log-likelihood.
    optimizer : str or class, default="Adam"
        An optimiser class, or the name of one in `torch.optim`.
    lr, weight_decay : float, default=0.01, 0.001
    batch_size : int, optional
        Samples per step. By default 64, or more where an epoch would take over about 24 steps.
    max_epochs : int or "auto", default="auto"
        ``"auto"`` is 200 if `model` calls for the networks.
    patience : int, default=10
        Training stops after this many epochs without a gain.
    callbacks : list, optional
        skorch callbacks, such as ``Checkpoint``. Shallow copies of them are run.
    verbose : bool, default=False

    Attributes
    ----------
    model_ : {"linear", "vae"}
        Whether the networks take part in the outputs.
    theta_, dropout_, mean_ : ndarray of shape (n_genes,)
        Each gene's inverse dispersion, dropout rate (0 under NB), and mean in a typical sample.
    rank_ : int
    penalty_ : float
    reference_share_ : Series
        How far each gene's prediction rests on the model that includes `reference_cohort`, from 0 to 1.
    batches_ : ndarray of str
    background_ : DataFrame of shape (n_batches, n_genes)
        Reads that a batch adds to a typical sample. They are 0 unless the evidence for them is plain.
    history_ : DataFrame
        ``train_loss`` and ``valid_loss`` by epoch; empty if the networks were not trained.
    best_epoch_ : int
        The epoch whose weights were kept; 0 if the networks did not improve on the linear path.
    case_mix_known_ : bool
        False once `adapt` had to take a new batch's mix of cases for the training cohort's.
    net_ : skorch.NeuralNet
        Rebuilt on each access, with its weights and history.

    Examples
    --------
    >>> from skfrna import annotate
    >>> from skfrna.datasets import make_ffpe_cohort
    >>> cohort = make_ffpe_cohort(60, 200, random_state=0)
    >>> X = annotate(cohort.counts, cohort.clinical[["batch"]])
    >>> denoised = PreffectImputer(batch="batch", random_state=0).fit_transform(X)
    >>> denoised.shape, bool(X.isna().any(axis=None)), bool(denoised.isna().any(axis=None))
    ((60, 200), True, False)
    """

    _takes_counts = True
    _takes_missing = True
    _proof_of_fit = "state_"
    _schema = SCHEMA
    state_: Model

    def __init__(
        self,
        likelihood: Literal["nb", "zinb"] = "nb",
        batch: str | dict[str, str] | None = None,
        remove: str | Sequence[str] | None = None,
        preserve: str | Sequence[str] | None = None,
        reference: BatchName | None = None,
        handle_unknown: HandleUnknown = "error",
        graph: Graph | dict[str, Graph] = None,
        tissues: Sequence[str] | None = None,
        output: Output = "denoised",
        missing_values: float = np.nan,
        device: Device = "auto",
        warm_start: bool = False,
        random_state: Seed = None,
        *,
        model: ModelName = "auto",
        reference_cohort: pd.DataFrame | None = None,
        library_size: LibrarySize = "latent",
        rank: int | None = None,
        penalty: float | None = None,
        n_latent: int = 20,
        n_hidden: int = 32,
        n_layers: int = 1,
        n_neighbors: int = 15,
        n_heads: int = 4,
        kl_weight: float = 0.001,
        optimizer: Optimizer = "Adam",
        lr: float = 0.01,
        weight_decay: float = 0.001,
        batch_size: int | None = None,
        max_epochs: int | Literal["auto"] = "auto",
        patience: int = 10,
        callbacks: "Callbacks | None" = None,
        verbose: bool = False,
    ) -> None:
        self.likelihood = likelihood
        self.batch = batch
        self.remove = remove
        self.preserve = preserve
        self.reference = reference
        self.handle_unknown = handle_unknown
        self.graph = graph
        self.tissues = tissues
        self.output = output
        self.missing_values = missing_values
        self.device = device
        self.warm_start = warm_start
        self.random_state = random_state
        self.model = model
        self.reference_cohort = reference_cohort
        self.library_size = library_size
        self.rank = rank
        self.penalty = penalty
        self.n_latent = n_latent
        self.n_hidden = n_hidden
        self.n_layers = n_layers
        self.n_neighbors = n_neighbors
        self.n_heads = n_heads
        self.kl_weight = kl_weight
        self.optimizer = optimizer
        self.lr = lr
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.patience = patience
        self.callbacks = callbacks
        self.verbose = verbose

    def fit(self, X: Cohort, y: Outcome | None = None) -> Self:
        """Learn the model from counts; under `warm_start`, add them to what it has learned."""
        check_parameters(self)
        warm = self.warm_start and hasattr(self, "state_")
        if warm:
            check_structure(self, Structure._fields, "Set warm_start=False to start afresh.")
        cohort = self._cohort(X, reset=not warm, min_samples=MIN_SAMPLES)
        check_not_the_outcome(X, self.preserve, y)
        require_memory(BYTES_PER_COUNT * cohort.counts.size, "PreffectImputer", "Keep fewer genes, with GeneFilter.")
        settings = FitSettings(
            rank=self.rank,
            penalty=self.penalty,
            reference_batch=self.reference,
            graphs=per_tissue("graph", self.graph, self.tissues),
            training=training_of(self),
            seed=int(check_random_state(self.random_state).randint(2**31)),
        )
        if warm:
            self.state_ = fine_tune(self.state_, cohort, settings)
        else:
            reference = read_reference(self.reference_cohort, X, self.missing_values)
            self.state_ = first_fit(cohort, gene_names(self), structure_of(self), settings, reference)
        return self

    def transform(self, X: Cohort) -> pd.DataFrame | np.ndarray:
        """The `output` for each sample."""
        check_choice("output", self.output, get_args(Output))
        cohort = self._cohort(X)
        values = np.empty((len(cohort.counts), len(self.get_feature_names_out())))

        def fill(prediction: Prediction) -> None:
            values[prediction.block.rows] = outputs.output(prediction, self.output, self.library_size, self.reference)

        self._from_predictions(fill, cohort)
        return as_output(self, X, values)

    def score(self, X: Cohort, y: Outcome | None = None) -> float:
        """The mean log-likelihood of the first tissue's counts, each scored while a fifth of the genes is hidden."""
        parts = self._from_blocks(
            lambda model, block: outputs.hidden_log_likelihood(model, block, self.library_size), self._cohort(X)
        )
        total, n_scored = np.sum(parts, axis=0)
        if not n_scored:
            raise ValueError("X has no sample with enough reads to score.")
        return float(total / n_scored)

    def distribution(self, X: Cohort) -> Bunch:
        """The ``mean``, ``theta`` and ``dropout`` of each count, in the sample's own batch, shaped like the counts."""
        parts = self._from_predictions(lambda each: outputs.parameters(each, self.library_size), self._cohort(X))
        tables = {name: np.vstack([part[name] for part in parts], dtype=float) for name in parts[0]}
        return Bunch(**{name: wrap_like(X, table, self._genes()) for name, table in tables.items()})

    def sample(self, X: Cohort, n_draws: int = 1, random_state: Seed = None) -> FloatArray:
        """Draws × samples × genes from the posterior of the rates, adjusted as the denoised output is."""
        check_number("n_draws", n_draws, 1, whole=True)
        n_counts = len(sample_ids(X)) * len(self.theta_)
        require_memory(float(_BYTES_PER_DRAW) * n_draws * n_counts, "The draws", "Lower n_draws.")
        posteriors = self._from_predictions(
            lambda each: outputs.posterior(each, self.library_size, self.reference), self._cohort(X)
        )
        rng = check_random_state(random_state)
        return np.concatenate([posterior.draw(n_draws, rng) for posterior in posteriors], axis=1)

    def sample_quality(self, X: Cohort) -> pd.DataFrame:
        """Each sample's ``damage`` and ``noise``, by sample id; NaN for a sample without reads.

        ``damage`` is the root mean square log2 fold change that follows the genes' levels or, if the model was fitted
        with a `reference`, the mean FFPE effect too. It is measured from the reference, or else from the sample's own
        batch. ``noise`` is the scatter of its counts about their predictions, as a multiple of a typical library's.
        """
        parts = self._from_predictions(outputs.sample_quality, self._cohort(X))
        return pd.DataFrame(np.vstack(parts), sample_ids(X), ["damage", "noise"])

    def tissue_latent(self, X: Cohort, tissue: str | None = None) -> pd.DataFrame | np.ndarray:
        """The latent space of one `tissue`, by default the first. ``output="latent"`` gives the joint one."""
        number = self._tissue_number(tissue)
        parts = self._from_predictions(lambda each: each.latent(number), self._cohort(X))
        return wrap_like(X, np.vstack(parts), self._latent_names())

    def attention(self, X: Cohort, tissue: str | None = None) -> pd.DataFrame:
        """One row per edge: the ``sample``, its ``neighbour`` among the training samples, and the ``weight``."""
        number = self._tissue_number(tissue, with_graph=True)
        return pd.concat(
            self._from_predictions(lambda each: outputs.attention(each, number), self._cohort(X)), ignore_index=True
        )

    def reconstruct_graph(self, X: Cohort, tissue: str | None = None) -> pd.DataFrame:
        """Samples × training samples: the probability of an edge, as the latent space has it."""
        number = self._tissue_number(tissue, with_graph=True)
        ids, training_ids = sample_ids(X), self._model().tissues[number].ids
        n_edges = len(ids) * len(training_ids)
        require_memory(_BYTES_PER_EDGE * n_edges, "The reconstructed graph", "Pass fewer samples.")
        parts = self._from_blocks(
            lambda model, block: outputs.edge_probabilities(model, block, number), self._cohort(X)
        )
        return pd.DataFrame(np.vstack(parts), ids, training_ids)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NameArray:
        """The first tissue's genes, or ``latent1``, ``latent2``, …"""
        genes = self._genes(input_features)
        return self._latent_names() if self.output == "latent" else genes

    @property
    def model_(self) -> Literal["linear", "vae"]:
        return "linear" if self._model().weights is None else "vae"

    @property
    def theta_(self) -> FloatArray:
        return np.exp(-self._linear().genes.log_dispersion, dtype=float)

    @property
    def dropout_(self) -> FloatArray:
        dropout = self._linear().genes.dropout
        return np.zeros_like(self.theta_) if dropout is None else dropout.astype(float)

    @property
    def mean_(self) -> FloatArray:
        return self._linear().levels.typical_depth * np.exp(self._linear().genes.effects[0], dtype=float)

    @property
    def rank_(self) -> int:
        return len(self._linear().low_rank.axes)

    @property
    def penalty_(self) -> float:
        return self._linear().low_rank.penalty

    @property
    def reference_share_(self) -> pd.Series:
        shares, borrowed = pd.Series(0.0, self._genes(), name="reference_share"), self._linear().borrowed
        if borrowed is not None:
            shares.iloc[borrowed.genes] = borrowed.share
        return shares

    @property
    def batches_(self) -> NameArray:
        covariates = self._model().tissues[0].reader.covariates
        return np.append(covariates.batches, covariates.lone)

    @property
    def background_(self) -> pd.DataFrame:
        levels, depth_power = self._model().tissues[0].reader.background
        typical = levels * self._linear().levels.typical_depth ** depth_power[:, None]
        return pd.DataFrame(typical, self.batches_[: len(levels)], self._genes()).reindex(self.batches_, fill_value=0.0)

    @property
    def history_(self) -> pd.DataFrame:
        no_epochs: dict[str, list[float]] = {"epoch": [], "train_loss": [], "valid_loss": []}
        return pd.DataFrame(self._model().history or no_epochs).set_index("epoch")

    @property
    def best_epoch_(self) -> int:
        return self._model().best_epoch

    @property
    def case_mix_known_(self) -> bool:
        return self._model().case_mix_known

    @property
    def net_(self) -> "NeuralNet":
        model = self._model()
        from skfrna.preffect.vae.training import trained_net

        return trained_net(model, training_of(self))

    def _adapt(self, X: Cohort) -> None:
        self.state_ = adapt_to_batches(self._model(), self._cohort(X))

    def _forget_samples(self) -> None:
        if any(self._model().structure.graph):
            raise ValueError(
                "A PreffectImputer with a sample graph predicts from the training samples themselves, so it cannot "
                "be shared without them. Fit it with graph=None."
            )
        self.state_ = self.state_.without_samples()
        self.reference_cohort = None
        self.callbacks = None

    def _model(self) -> Model:
        check_is_fitted(self)
        return self.state_

    def _linear(self) -> LinearModel:
        return self._model().tissues[0].linear

    def _genes(self, input_features: ArrayLike | None = None) -> NameArray:
        check_is_fitted(self)
        names = gene_names(self, input_features)
        return names.copy() if self.tissues is None else split_columns(names, self.tissues)[0][1].astype(object)

    def _latent_names(self) -> NameArray:
        return np.array([f"latent{i + 1}" for i in range(self._model().structure.n_latent)], object)

    def _graphs(self) -> list[Graph]:
        check_is_fitted(self)
        check_structure(self, ["tissues", "graph"], "Fit it again.")
        return per_tissue("graph", self.graph, self.tissues)

    def _tissue_number(self, tissue: str | None, with_graph: bool = False) -> int:
        check_choice("tissue", tissue, [None, *as_names(self.tissues)])
        number = 0 if tissue is None else as_names(self.tissues).index(tissue)
        if with_graph and self._graphs()[number] is None:
            raise ValueError('The model has no graph there: fit it with graph="knn" or a graph of your own.')
        return number

    def _cohort(self, X: Cohort, reset: bool = False, min_samples: int = 1) -> input_counts.AnnotatedCounts:
        counts = check_cohort(self, X, reset=reset, min_samples=min_samples, dtype=[np.float64, np.float32])
        graphs = per_tissue("graph", self.graph, self.tissues)
        if not isinstance(X, pd.DataFrame) and any(isinstance(graph, pd.DataFrame) for graph in graphs):
            raise ValueError("graph is looked up by sample id, so X must be a DataFrame indexed by sample id.")
        return input_counts.AnnotatedCounts.of(
            counts, X.index if isinstance(X, pd.DataFrame) else None, self.missing_values
        )

    def _from_blocks(
        self, work: Callable[[Predictor, Block], Result], cohort: input_counts.AnnotatedCounts
    ) -> list[Result]:
        check_choice("handle_unknown", self.handle_unknown, get_args(HandleUnknown))
        check_choice("library_size", self.library_size, get_args(LibrarySize))
        predictor = Predictor(self.state_, self._graphs(), self.device)
        return predictor.map(lambda block: work(predictor, block), cohort, self.handle_unknown)

    def _from_predictions(
        self, work: Callable[[Prediction], Result], cohort: input_counts.AnnotatedCounts
    ) -> list[Result]:
        return self._from_blocks(lambda predictor, block: work(predictor.predict(block)), cohort)
