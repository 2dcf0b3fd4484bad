"""Writes the simulated data of docs/recipes.md: priming, ratings, poll, census and coaching."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

HERE = Path(__file__).parent
AGES, SCHOOLING = ("18-34", "35-49", "50-64", "65+"), ("school", "college", "degree")


def priming(rng: np.random.Generator, people: int = 24, repeats: int = 4) -> pd.DataFrame:
    """Reaction times (ms). An unrelated prime slows common words by 3%, and rare words by 12%."""
    cells = product(range(people), ("related", "unrelated"), ("common", "rare"), range(repeats))
    rows = pd.DataFrame(cells, columns=["person", "prime", "word", "repeat"]).drop(columns="repeat")
    unrelated, rare = rows.prime == "unrelated", rows.word == "rare"
    log_time = 6.2 + 0.03 * unrelated + 0.08 * rare + 0.09 * (unrelated & rare)
    time = rng.lognormal(log_time + rng.normal(0, 0.12, people)[rows.person], 0.15)
    return rows.assign(person=[f"P{person + 1:02}" for person in rows.person], time=time.round().astype(int))


def ratings(rng: np.random.Generator, count: int = 300) -> pd.DataFrame:
    """Ratings from 1 to 5. On the logit scale, the new design gains 0.8 and each decade of age loses 0.2."""
    design, age = rng.choice(["current", "new"], count), rng.integers(18, 75, count)
    liking = 0.8 * (design == "new") - 0.02 * (age - 45) + rng.logistic(size=count)
    return pd.DataFrame({"design": design, "age": age, "rating": np.digitize(liking, [-2, -0.7, 0.5, 2]) + 1})


def election(rng: np.random.Generator, regions: int = 12, asked: int = 900) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A poll that reaches too many graduates and old people, and the census. True support is in `support`."""
    names = [f"R{region + 1:02}" for region in range(regions)]
    census = pd.DataFrame(product(names, AGES, SCHOOLING), columns=["region", "age", "schooling"])
    age, schooling = census.age.map(AGES.index), census.schooling.map(SCHOOLING.index)
    census["people"] = rng.poisson(rng.gamma(8, 2500 / (1 + schooling)))
    census["support"] = expit(-0.6 - 0.15 * age + 0.7 * schooling + np.repeat(rng.normal(0, 0.4, regions), 12)).round(3)
    reach = census.people * np.exp(0.2 * age + 0.9 * schooling)
    poll = census.iloc[rng.choice(len(census), asked, p=reach / reach.sum())]
    return poll[["region", "age", "schooling"]].assign(yes=rng.binomial(1, poll.support)), census


def coaching(rng: np.random.Generator, count: int = 200) -> pd.DataFrame:
    """Coaching adds 2 hours of practice, each worth 3 points, and 2 points directly: 8 in all."""
    coached, earlier = rng.integers(0, 2, count), rng.normal(60, 10, count)
    hours = rng.normal(3 + 2 * coached + 0.05 * earlier, 1.3)
    score = rng.normal(5 + 2 * coached + 3 * hours + 0.6 * earlier, 5)
    return pd.DataFrame({"coached": coached, "earlier": earlier, "hours": hours, "score": score}).round(1)


if __name__ == "__main__":
    poll, census = election(np.random.default_rng(3))
    tables = {"priming": priming(np.random.default_rng(1)), "ratings": ratings(np.random.default_rng(2))}
    tables |= {"poll": poll, "census": census, "coaching": coaching(np.random.default_rng(4))}
    for name, table in tables.items():
        table.to_csv(HERE / f"{name}.csv", index=False)
