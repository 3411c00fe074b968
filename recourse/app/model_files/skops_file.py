"""skops files, with a fixed list of the types that they may hold."""

import io
import json
import re
import zipfile
from pathlib import Path
from typing import Any

from ...errors import FileError
from ...models.levels import parts
from ..archives import check_unpacked_size
from .bounds import stays_in_bounds

_MOST_UNPACKED = 2**31  # bytes
_SCHEMA = "schema.json"
# Beside skops' own list. Never the file's list: that would trust whatever it holds.
_ALLOWED = re.compile(
    r"""collections\.OrderedDict | functools\.partial
    | numpy\.(dtype|(nan)?(mean|median|min|max|sum|std|var)|amin|amax|clip|round|nan_to_num)
    | scipy\.(
        sparse\._(csr\.csr|csc\.csc|coo\.coo)_(matrix|array)
        | interpolate\._bsplines\._?BSpline
        | (_lib|_external)\.array_api_compat\.numpy\._aliases\.asarray
    )
    | sklearn\.(
        tree\._tree\.Tree | ensemble\._hist_gradient_boosting\.predictor\.TreePredictor
        | neighbors\.(_kd_tree\.KDTree|_ball_tree\.BallTree)
        | metrics\._dist_metrics\.(?!PyFunc)[A-Za-z]+Distance(32|64)
        | metrics\.pairwise\.([a-z\d_]+_kernel|cosine_similarity)
        | _loss\.loss\.Half(Tweedie|Poisson|Gamma)Loss(Identity)?
        | calibration\._(CalibratedClassifier|SigmoidCalibration|TemperatureScaling)
        | cluster\.(_bisect_k_means\._BisectingTree|_kmeans\._kmeans_single_(lloyd|elkan))
        | compose\._column_transformer\.(make_column_selector|_RemainderColsList)
        | gaussian_process\._gpc\._BinaryGaussianProcessClassifierLaplace
        | gaussian_process\.kernels\.(
            (Compound|Constant|Pairwise|White)Kernel | Sum | Product | Exponentiation
            | RBF | Matern | RationalQuadratic | ExpSineSquared | DotProduct
        )
        | impute\._iterative\.(IterativeImputer|_ImputerTriplet)
        | multiclass\._ConstantPredictor
        | neural_network\._stochastic_optimizers\.(Adam|SGD)Optimizer
        | feature_selection\._univariate_selection\.(f_classif|[fr]_regression|chi2)
        | feature_selection\._mutual_info\.mutual_info_(classif|regression)
        | model_selection\._search_successive_halving\.Halving(Grid|Random)SearchCV
        | model_selection\._split\.(
            (Repeated)?(Stratified)?(Group)?KFold | (Stratified|Group)?ShuffleSplit
            | (TimeSeries|Predefined)Split | Leave(One|P)(Groups?)?Out
        )
        | metrics\._scorer\._(Curve|Passthrough|Multimetric)?Scorer
        | metrics\._(ranking|classification|regression)\.(
            [a-z][a-z\d_]*_(score|loss|error|deviance) | matthews_corrcoef
        )
        | preprocessing\._data\.(scale|normalize|binarize|(minmax|maxabs|robust)_scale)
        | utils\.(_bunch\.Bunch|validation\.check_array)
        | utils\._metadata_requests\.(Method)?MetadataRequest
    )
    | lightgbm\.(basic\.Booster|sklearn\.LGBM(Classifier|Regressor))
    | xgboost\.(core\.Booster|sklearn\.XGB(RF)?(Classifier|Regressor))
    | catboost\.core\.CatBoost(Classifier|Regressor)?""",
    re.VERBOSE,
)


def load(path: Path) -> Any:
    check_unpacked_size(path, _MOST_UNPACKED)
    import skops.io

    content = path.read_bytes()
    names = skops.io.get_untrusted_types(data=content)
    if any(name.startswith("scipy.stats.") for name in names):
        content = _without_search_spaces(content)
        names = skops.io.get_untrusted_types(data=content)
    if refused := [name for name in names if not _ALLOWED.fullmatch(name)]:
        raise FileError(
            f"{path} holds {', '.join(refused)}, which could run code, so it is not opened. If you "
            "trust it, load it in a Python file of your own, and give the model as module:name."
        )
    model = skops.io.loads(content, trusted=names)
    for part in parts(model):
        if not stays_in_bounds(part):
            raise FileError(
                f"{path} is damaged: its {type(part).__name__} points outside its own arrays."
            )
    return model


def _without_search_spaces(content: bytes) -> bytes:
    """Leave out the distributions that a randomized search drew its settings from.

    SciPy runs text from a distribution's state when it restores one, so they cannot be allowed.
    A fitted search does not need them.
    """

    def without_space(node: dict[str, Any]) -> dict[str, Any]:
        if isinstance(space := node.get("param_distributions"), dict):
            node["param_distributions"] = {
                "__class__": "str",
                "__module__": "builtins",
                "__loader__": "JsonNode",
                "__id__": space.get("__id__"),
                "content": "{}",
                "is_json": True,
            }
        return node

    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(result, "w") as new:
        schema = json.loads(old.read(_SCHEMA), object_hook=without_space)
        new.writestr(_SCHEMA, json.dumps(schema))
        for name in set(old.namelist()) - {_SCHEMA}:
            new.writestr(name, old.read(name))
    return result.getvalue()
