import json

import pytest
from support import ROOT, command

from bayesfit.errors import InputError
from bayesfit.spec.document import load_spec


def load(tmp_path, text, *settings, encoding="utf-8"):
    (tmp_path / "spec.yaml").write_text(text, encoding=encoding)
    return load_spec(tmp_path / "spec.yaml", settings).spec


def test_words_stay_text_and_exponents_are_numbers(tmp_path):
    text = "data:\n  path: a.csv\n  factors: {answer: [no, yes, NA, 007, 1.10]}\nformula: y ~ 1\n"
    spec = load(tmp_path, text + "sampler: {adapt_delta: 9e-1, tuning: off, warmup: auto}")
    assert spec.data.factors == {"answer": ["no", "yes", "NA", "007", "1.10"]}
    assert (spec.sampler.adapt_delta, spec.sampler.tuning, spec.sampler.warmup) == (0.9, "off", None)


def test_a_spec_saved_on_windows_reads_alike(tmp_path):
    spec = load(tmp_path, "data: a.csv\r\nformula: größe ~ 1\r\n", encoding="utf-8-sig")
    assert spec.formula == ["größe ~ 1"]


def test_settings_override_add_and_remove(tmp_path):
    spec = load(
        tmp_path,
        "data: a.csv\nformula: y ~ x\npriors: {sigma: exponential(1)}",
        "data.filter=x >= 3",
        "priors.b_Sepal.Length=normal(0, 1)",
        "priors.b_bs(x,df=5)=normal(0, 2)",
        "priors.sigma=null",
        "family.name=poisson",
        "data.factors.g=[b, a]",
    )
    assert (spec.data.path, spec.data.filter, spec.data.factors) == ("a.csv", "x >= 3", {"g": ["b", "a"]})
    assert spec.priors == {"b_Sepal.Length": "normal(0, 1)", "b_bs(x,df=5)": "normal(0, 2)"}
    assert spec.family[0].name == "poisson"


def test_a_bad_setting_is_located_in_the_option(tmp_path):
    with pytest.raises(InputError, match='--set: unknown key "chians"'):
        load(tmp_path, "data: a.csv\nformula: y ~ x", "sampler.chians=2")


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]\n" for i in range(1, 12))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LAUGHS, "aliases included"),
        ("a: &a [*a]", "nested over"),
        ("a: " + "[" * 100_000, "nest"),
        ("a: [" + "1," * 400_000 + "]", "over 50,000 values"),
        ("#" * 2_000_000, "longer than"),
        ("a: \0", "not a text file"),
    ],
    ids=range(6),
)
def test_a_spec_past_the_limits_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, text)


def test_the_schema_accepts_every_example_and_refuses_a_typo():
    import jsonschema
    import yaml

    validator = jsonschema.Draft202012Validator(json.loads(command("schema").out))
    for path in ROOT.glob("specs/*.yaml"):
        validator.validate(yaml.safe_load(path.read_text(encoding="utf-8")))
    assert not validator.is_valid({"data": "a.csv", "fromula": "y ~ 1"})


@pytest.mark.parametrize(
    "content",
    [
        (ROOT / "data/penguins.csv").read_text(encoding="utf-8"),
        "id;Body: mass;note #1;dose\n" + "".join(f"{i};{50 + i * 7 % 13},5;n{i};{i % 3}\n" for i in range(30)),
        "alive,group\n" + "yes,a\nno,b\nyes,b\nyes,a\nno,a\n" * 6,
    ],
    ids=["penguins", "odd names", "no numbers"],
)
def test_a_first_spec_fits_as_it_stands(tmp_path, content):
    (tmp_path / "my data.csv").write_text(content, encoding="utf-8")
    spec = tmp_path / "specs/first.yaml"
    assert command("init", tmp_path / "my data.csv", "-o", spec).code == 0
    assert "b_Intercept" in set(command("fit", spec, "-o", tmp_path / "run", "--no-plots", "--seed", 1).table.parameter)
    written = spec.read_text(encoding="utf-8")
    assert command("init", tmp_path / "my data.csv", "-o", spec).code == 2
    assert spec.read_text(encoding="utf-8") == written
