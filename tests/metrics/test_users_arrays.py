"""The array functions, called as people call them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from every_study import people

from recalsim import InputError, fitting, metrics

D = people().assign(risk=lambda f: 1 / (1 + np.exp(1.5 - f.x)))
X, SORTED = D[["x", "z"]], D.sort_values("time")
GAPPED = D.event.astype("boolean").mask(D.index < 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fitting.fit_cox(X, D.time, D.event + 1), "event == 2"),
        (lambda: fitting.baseline_hazard(D.x, D.time, D.event + 1), "event == 2"),
        (lambda: fitting.fit_logistic(X, D.event + 1), "event == 2"),
        (lambda: fitting.fit_logistic(X, GAPPED), "missing"),
        (lambda: fitting.fit_logistic(X, D[["event"]]), "one value for each person"),
        (lambda: fitting.fit_cox(X, SORTED.time, SORTED.event), "in another order"),
        (lambda: metrics.auc(SORTED.time, SORTED.event, D.risk, horizon=5), "in another order"),
        (lambda: metrics.gnd_test(SORTED.time, SORTED.event, D.risk, horizon=5), "another order"),
        (lambda: metrics.auc(D.time, D.event + 1, D.risk, horizon=5), "event == 2"),
        (lambda: metrics.auc(pd.to_timedelta(D.time, "D"), D.event, D.x, horizon=5), "durations"),
        (lambda: metrics.auc(D.time, D.event, D.risk, horizon=[2, 5]), "one positive number"),
        (lambda: metrics.auc(D.time, D.event, D.risk, horizon=5, cause="1"), "a number"),
        (
            lambda: metrics.threshold_accuracy(None, D.event, D.risk, threshold=[0.1, 0.2]),
            "one threshold",
        ),
    ],
)
def test_what_would_be_misread_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_fresh_series_beside_a_filtered_frame_is_paired_by_position():
    some = D[D.x > 0]
    fresh = metrics.auc(some.time, some.event, pd.Series(some.risk.to_numpy()), horizon=5)
    assert fresh == metrics.auc(some.time, some.event, some.risk, horizon=5)


def test_series_and_an_index_of_names_serve_as_arrays():
    arrays = D.time.to_numpy(), D.event.to_numpy()
    named = fitting.fit_cox(X, D.time, D.event.astype("boolean"), names=X.columns)
    assert named.coefficients == pytest.approx(fitting.fit_cox(X.to_numpy(), *arrays).coefficients)
    assert (metrics.censoring_weights(D.time, D.event) == metrics.censoring_weights(*arrays)).all()


def test_a_multi_index_and_a_process_pool_are_no_obstacle():
    nested, risk = D.set_index(["site", "sex"]), pd.Series(D.risk.to_numpy())
    found = metrics.auc(nested.time, nested.event, risk, horizon=np.array(5.0))
    assert found == metrics.auc(D.time, D.event, D.risk, horizon=5)
    assert pickle.loads(pickle.dumps(fitting.fit_cox)) is fitting.fit_cox
