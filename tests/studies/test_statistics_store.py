import weakref

import numpy as np

from lengthlab.studies.results import StatisticsStore


def test_it_holds_few_of_a_large_grids_systems_at_once():
    made = []

    def make(number):
        values = np.full(3, number)
        made.append(weakref.ref(values))
        return {"length": values}

    store = StatisticsStore({number: lambda n=number: make(n) for number in range(1_056)})
    assert 7 in store
    assert not made
    assert [each["length"][0] for each in store.values()] == list(range(1_056))
    assert sum(each() is not None for each in made) < 100
    assert store.get(2_000) is None
