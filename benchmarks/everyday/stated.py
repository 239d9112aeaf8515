"""Problems stated with terms, paths, images, ratings and likelihoods."""

from importlib import import_module

import numpy as np
import pandas as pd
from scipy import optimize, sparse, special, stats
from sklearn.preprocessing import PolynomialFeatures, scale

import fitproof as fp
from benchmarks.case import Case, noted, tunable
from benchmarks.everyday.data import ames, flights, gaussian, genes, photograph, table
from benchmarks.foreign import in_r


def glmnet_path(X, y, family, loss, top, cost, last=0.01):
    """50 strengths of a lasso; `cost` is the summed loss of a linear predictor."""
    strengths, p, free = top * np.geomspace(1, last, 50), X.shape[1], family != "cox"
    flat = "m$a0, " * free + "as.matrix(m$beta)"
    if family == "multinomial":
        flat = "m$a0, aperm(simplify2array(lapply(m$beta, as.matrix)), c(3, 1, 2))"
    response = "y" if free else "Surv(y[, 1], y[, 2])"
    code = f"""m <- glmnet(X, {response}, '{family}', lambda=s / nrow(X), standardize=FALSE,
        thresh=tol, maxit=1e7); c({flat})"""

    def ours():
        path = noted(fp.path(loss(), fp.L1(), strengths, intercept=free))
        return np.r_[np.ravel(path.intercept) if free else [], path.x.ravel()]

    def costs(v):
        k = len(v) // (50 * (p + free))
        b = v[: 50 * k].reshape(50, k) if free else np.zeros((50, 1))
        W = v[50 * k * free :].reshape(50, p, k)
        return [cost(X @ w + a) + s * abs(w).sum() for w, a, s in zip(W, b, strengths, strict=True)]

    peer = tunable(in_r(code, "glmnet survival", X=X, y=y, s=strengths), 7)
    return Case(ours, {"R glmnet": peer}, costs, 1e-4)


def quantile_lasso():
    X, y = ames()
    code = "coef(rq.fit.lasso(cbind(1, X), y, .5, lambda=c(0, rep(%s, ncol(X)))))"

    def ours():
        s = noted(fp.minimize(fp.Quantile(X, y, 0.5) + 20 * fp.L1(), intercept=True))
        return np.r_[s.intercept, s.x]

    def cost(v):
        return abs(v[0] + X @ v[1:] - y).sum() / 2 + 20 * abs(v[1:]).sum()

    return Case(ours, {"R rq lasso": in_r(code % 40, "quantreg", X=X, y=y)}, cost)


def path_multinomial():
    X, y = genes()
    Y = np.eye(7)[y]

    def cost(eta):
        return special.logsumexp(eta, 1).sum() - (eta * Y).sum()

    return glmnet_path(X, y, "multinomial", lambda: fp.Multinomial(X, y), abs(X.T @ Y).max(), cost)


def path_cox():
    X, eta = gaussian(500, 2000)
    rng = np.random.default_rng(1)
    t, event = rng.exponential(np.exp(-eta / eta.std())), 1.0 * (rng.random(500) < 0.7)
    X, t, event = (a[np.argsort(-t)] for a in (X, t, event))

    def cost(eta):
        return event @ (np.logaddexp.accumulate(eta[:, 0]) - eta[:, 0])

    top = abs(event @ (X - X.cumsum(0) / np.arange(1, 501)[:, None])).max()
    return glmnet_path(X, np.c_[t, event], "cox", lambda: fp.Cox(X, t, event), top, cost, 0.05)


def path_poisson():
    d = table("AER", "NMES1988")
    y = d.pop("visits").to_numpy(float)
    X = PolynomialFeatures(2, interaction_only=True, include_bias=False).fit_transform(
        scale(pd.get_dummies(d, drop_first=True, dtype=float))
    )
    X = scale(X)

    def cost(eta):
        return special.kl_div(y, np.exp(eta[:, 0])).sum()

    return glmnet_path(X, y, "poisson", lambda: fp.Poisson(X, y), abs(X.T @ y).max(), cost)


def portfolio():
    rng = np.random.default_rng(0)
    returns = rng.normal(size=(1000, 10)) @ rng.normal(0.3, 0.4, (10, 500)) + rng.normal(
        0.05, 2, (1000, 500)
    )
    Q, c, one = np.cov(returns.T), returns.mean(0), np.ones(500)

    def piqp():
        solver = import_module("piqp").DenseSolver()
        solver.setup(np.asfortranarray(Q), -c, one[None], np.ones(1), x_l=0 * one, x_u=0.05 * one)
        solver.solve()
        return solver.result.x

    def ours():
        return noted(
            fp.minimize(fp.Quadratic(Q) - fp.Linear(c), [fp.Equal(one, 1), fp.Box(0, 0.05)])
        ).x

    return Case(ours, {"piqp": piqp}, lambda w: w @ Q @ w / 2 - c @ w)


def transport_lp():
    rng, n = np.random.default_rng(0), 100
    c, b = rng.random(n * n), np.r_[rng.uniform(1, 2, n), -rng.uniform(0.5, 1.5, n)]
    A = sparse.vstack(
        [sparse.kron(sparse.eye(n), np.ones((1, n))), -sparse.kron(np.ones((1, n)), sparse.eye(n))]
    ).tocsr()

    def ours():
        return noted(fp.minimize(fp.Linear(c), [fp.AtMost(A, b), fp.NonNegative()])).x

    return Case(ours, {"SciPy HiGHS": lambda: optimize.linprog(c, A, b).x}, lambda x: c @ x)


def trend_filter():
    y = flights().air_time.to_numpy()[:100_000]
    y = np.cumsum(y - y.mean()) / 1000

    def clarabel():
        cp = import_module("cvxpy")
        x = cp.Variable(len(y))
        cp.Problem(cp.Minimize(cp.sum_squares(x - y) / 2 + 100 * cp.norm1(cp.diff(x, 2)))).solve(
            "CLARABEL"
        )
        return x.value

    def ours():
        return noted(
            fp.minimize(fp.SquaredError(None, y) + 100 * fp.L1(transform=fp.Difference(2)))
        ).x

    return Case(
        ours,
        {"cvxpy Clarabel": clarabel},
        lambda x: ((x - y) ** 2).sum() / 2 + 100 * abs(np.diff(x, 2)).sum(),
    )


def restoration(A, At, y, weight, loss):
    """Total variation on a photograph; the peer is Condat and Vu's primal-dual loop."""

    def grad(x):
        return np.array([np.diff(x, axis=0, append=x[-1:]), np.diff(x, axis=1, append=x[:, -1:])])

    def cost(x):
        return ((A(x) - y) ** 2).sum() / 2 + weight * np.sqrt((grad(x) ** 2).sum(0)).sum()

    def loop(tol):
        x, p, last = y.copy(), np.zeros((2, *y.shape)), np.inf
        while last - (last := cost(x)) > tol * last:
            for _ in range(50):
                new = (
                    x
                    - At(A(x) - y)
                    + np.diff(p[0], axis=0, prepend=0)
                    + np.diff(p[1], axis=1, prepend=0)
                )
                p += grad(2 * new - x) / 16
                p /= np.maximum(1, np.sqrt((p * p).sum(0)) / weight)
                x = new
        return x

    def ours():
        return noted(fp.minimize(loss() + weight * fp.TV(), shape=y.shape)).x

    return Case(ours, {"NumPy": tunable(loop, 4)}, cost, 1e-4)


def deblur():
    (image, noise), taps = photograph(), np.exp(-(np.arange(-4, 5) ** 2) / 4.5)
    B = sparse.diags(list(taps / taps.sum()), range(-4, 5), (256, 256), "csr")

    def blur(x):
        return B @ (B @ x.T).T

    y = blur(image) + noise
    return restoration(blur, blur, y, 0.005, lambda: fp.SquaredError(fp.Kronecker(B, B), y))


def inpaint():
    (image, noise), known = photograph(), 1.0 * (np.random.default_rng(1).random((256, 256)) < 0.5)
    y, mask = known * (image + noise), lambda x: known * x
    return restoration(mask, mask, y, 0.02, lambda: fp.SquaredError(None, y, weights=known))


def completion():
    rng = np.random.default_rng(0)
    Y = rng.normal(size=(500, 10)) @ rng.normal(size=(10, 500)) + rng.normal(0, 0.5, (500, 500))
    known = rng.random(Y.shape) < 0.2

    def cost(W):
        return ((W - Y)[known] ** 2).sum() / 2 + 12 * np.linalg.norm(W, "nuc")

    def soft_impute(tol):
        W = old = np.zeros_like(Y)
        for k in range(1000):
            Z = np.where(known, Y, W + k / (k + 3) * (W - old))
            squares, V = np.linalg.eigh(Z.T @ Z)
            squares, V = squares[squares > 144], V[:, squares > 144]
            old, W = W, Z @ V * (1 - 12 / np.sqrt(squares)) @ V.T
            if np.linalg.norm(W - old) < tol * np.linalg.norm(W):
                break
        return W

    def ours():
        return noted(fp.complete_matrix(np.where(known, Y, np.nan), 12)).matrix

    return Case(ours, {"NumPy": tunable(soft_impute, 3)}, cost, 1e-4)


def ratings():
    """Both at their defaults: fitproof tunes its penalty, and Surprise does not."""
    d = table("dslabs", "movielens", "userId movieId rating").sample(frac=1, random_state=0)
    train, test = d[:80_000], d[80_000:]

    def surprise():
        s = import_module("surprise")
        m = s.SVD(random_state=0).fit(
            s.Dataset.load_from_df(train, s.Reader(rating_scale=(0.5, 5))).build_full_trainset()
        )
        return [m.predict(u, i).est for u, i in zip(test.userId, test.movieId, strict=True)]

    def ours():
        return noted(fp.fit_ratings(*(train[c] for c in train))).predict(test.userId, test.movieId)

    return Case(
        ours, {"surprise SVD": surprise}, lambda p: np.sqrt(np.mean((test.rating - p) ** 2)), 0.01
    )


def likelihood(name, x, **held):
    family = getattr(stats, name)

    def ours():
        return list(noted(fp.maximum_likelihood(name, x)).coef)

    return Case(ours, {"SciPy": lambda: family.fit(x, **held)}, lambda v: family.nnlf(v, x))


def likelihood_gamma():
    return likelihood("gamma", flights().air_time.to_numpy()[:100_000], floc=0)


def likelihood_t():
    return likelihood("t", flights().arr_delay.to_numpy()[:100_000])


CASES = [
    quantile_lasso,
    path_multinomial,
    path_cox,
    path_poisson,
    portfolio,
    transport_lp,
    trend_filter,
    deblur,
    inpaint,
    completion,
    ratings,
    likelihood_gamma,
    likelihood_t,
]
