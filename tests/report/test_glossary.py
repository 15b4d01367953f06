from lengthlab.report.glossary import Glossary


def test_a_term_is_explained_once_and_in_the_order_of_its_use():
    glossary = Glossary()

    def terms(text):
        return [name for name, _ in glossary.new_terms(text)]

    assert terms("A model's massive exact match") == ["exact match"]
    assert terms("As s rises, entropy falls, and mass rises") == ["s", "entropy", "mass"]
    assert terms("The mass of the samples at s = 10") == ["sampling"]
