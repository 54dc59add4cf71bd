import json
import shlex

import pandas
import pytest

import esim_jax
from esim_jax import EsimError
from esim_jax.faq import learning
from tests.helpers import FAQS, NO_TABLE, ONE_STEP, questions, snapshot

SHOP = pandas.read_csv(FAQS / "setfit.csv")[["text", "label_text"]].to_numpy().tolist()


def fit(data, config="rank", **settings):
    return esim_jax.fit(data, config, NO_TABLE | settings, verbose=False)


def train(esim, workdir, *files, status=0):
    data = (f"--config.data.train={file}" for file in files)
    return esim(
        "train",
        "--config=rank",
        "--config.vectors.path=",
        *data,
        "--workdir",
        workdir,
        status=status,
    )


@pytest.mark.parametrize("name", ["one_each.csv", "rare.csv"])
def test_each_of_its_own_questions_gets_its_own_entry(name):
    router = fit(FAQS / name)
    rows = pandas.read_csv(FAQS / name).to_numpy().tolist()
    assert [router.rank(question, top_k=1)[0].text for question, _ in rows] == [e for _, e in rows]


def test_entries_that_are_only_codes_can_all_be_found():
    rows = [
        (f"{form} {n * 7919}", f"KB-{1000 + n}") for n in range(80) for form in ("fix", "reset")
    ]
    router = fit(pandas.DataFrame(rows, columns=["question", "intent"]))
    assert router.evaluate(rows)["top_1"] == 1
    assert len(router.entries) == 80


@pytest.mark.parametrize(
    "name", ["setfit.csv", "nlu.yml", "intents.json", "rasa.json", "category_first.csv"]
)
def test_every_layout_of_one_faq_gives_the_same_router(name):
    assert fit(FAQS / name).rank("Is it open today?") == fit(SHOP).rank("Is it open today?")


def test_a_column_that_recurs_is_the_entry_or_is_refused():
    frame = pandas.DataFrame(SHOP, columns=["said", "kind"])[["kind", "said"]]
    assert len(fit(frame).entries) == 12
    with pytest.raises(EsimError, match="'kind' recurs") as refusal:
        fit(frame.assign(kind=frame["kind"] + " of the shop"))
    advice = shlex.split(str(refusal.value).split("--columns ")[1])[0]
    assert len(fit(frame, **{"data.columns": advice}).entries) == 12


def test_rasas_markup_is_left_out_and_its_names_stay_text(tmp_path):
    (tmp_path / "nlu.yml").write_text(
        'nlu:\n- intent: no\n  examples: |\n    - to [Rome](city) on [Monday]{"entity": "day"}\n'
        "- synonym: Rome\n  examples: |\n    - Roma\n"
        "- intent: yes\n  examples:\n  - text: |\n      sure\n"
    )
    found = {example[:2] for example in fit(tmp_path / "nlu.yml", "faq").explain("x")}
    assert found == {("to Rome on Monday", "no"), ("sure", "yes")}
    (tmp_path / "nlu.yml").write_text("nlu:\n- intent: a\n examples: [")
    with pytest.raises(EsimError, match="line 3: not Rasa's"):
        fit(tmp_path / "nlu.yml")


def test_a_row_without_intents_is_out_of_scope(tmp_path):
    rows = [{"text": text, "intents": [entry]} for text, entry in SHOP] + [{"text": "Tell a joke"}]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    report = fit(tmp_path / "a.json").evaluate()
    assert (report["queries"], report["queries_without_match"]) == (120, 1)


def test_an_entry_has_one_answer_apart_from_its_name(esim, tmp_path):
    rows = ["Question;Intent;Answer", "Open when?;hours;At nine.", "Open late?;Hours"]
    rows += ["Where is it?;parcel;", "Was it sent?;parcel;"]
    (tmp_path / "a.csv").write_text("\n".join(rows))
    train(esim, tmp_path / "run", tmp_path / "a.csv")
    router = esim_jax.load(tmp_path / "run")
    assert (router.entries, router.answers) == (["hours", "parcel"], {"hours": "At nine."})
    ask = "rank", "--model", tmp_path / "run", "Open today?"
    assert "hours: At nine." in esim(*ask).out
    assert [row.get("answer") for row in esim(*ask, "--json").json] == ["At nine.", None]
    (tmp_path / "a.csv").write_text("\n".join([*rows, "Shut?;hours;At six."]))
    with pytest.raises(EsimError, match="line 6: the entry 'hours' has a second answer"):
        fit(tmp_path / "a.csv")


def test_conflicts_and_misspelt_entries_are_counted(esim, tmp_path):
    (tmp_path / "slip.csv").write_text(
        "question,intent\nMoney back now,refnud\nMy parcel?,trak_order\n"
    )
    said = train(esim, tmp_path / "run", FAQS / "conflict.csv", tmp_path / "slip.csv").err
    assert "14 entries and 130 questions, of which 8 are out of scope" in said
    assert "3 questions have more than one entry, such as 'Where is my order?'" in said
    assert "2 entries have one question and nearly another entry's name, such as 'refnud'" in said


def test_entries_are_renamed_and_merged_by_a_map():
    router = fit(SHOP, **{"data.map_labels": "alerts_on=Alerts,alerts_off=Alerts,greeting="})
    assert router.rank("Turn off text alerts")[0].text == "Alerts"
    report = router.evaluate(SHOP)
    assert (report["entries"], report["queries_without_match"], report["top_1"]) == (10, 10, 1)


def test_one_entry_is_refused_and_leaves_nothing(esim, tmp_path):
    said = train(esim, tmp_path / "run", FAQS / "one_intent.csv", status=2).err
    assert "only the entry 'opening_hours'" in said
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("config", ["rank", "faq"])
def test_a_router_is_not_fine_tuned(config, router_workdir):
    with pytest.raises(EsimError, match=r"data\.train=OLD_FILE --config\.data\.train=NEW_FILE"):
        fit(FAQS / "more.csv", config, **{"train.init_from": router_workdir})


def test_a_workdir_is_fitted_again_only_if_no_file_is_lost(esim, tiny, tmp_path):
    train(esim, tmp_path, FAQS / "rare.csv")
    before = snapshot(tmp_path)
    assert "give those too" in train(esim, tmp_path, FAQS / "more.csv", status=2).err
    assert "holds an FAQ router" in esim(*tiny, "--workdir", tmp_path, status=2).err
    assert snapshot(tmp_path) == before
    train(esim, tmp_path, FAQS / "rare.csv", FAQS / "more.csv")
    assert len(esim_jax.load(tmp_path).entries) == 20
    assert len(snapshot(tmp_path)) == len(before)


def test_rank_hands_over_only_an_faq_and_says_so(esim, tmp_path):
    assert "the config faq fits a router" in train(esim, tmp_path, FAQS / "rare.csv").err
    assert isinstance(fit(SHOP, **ONE_STEP), esim_jax.Router)
    model = fit(SHOP, **ONE_STEP, **{"train.init_from": ""})
    with pytest.raises(EsimError, match="give candidates"):
        model.rank("When are you open?")


def test_faq_refuses_a_networks_settings(copy):
    with pytest.raises(EsimError, match=r"leave out model\.hidden_size"):
        fit(SHOP, "faq", **{"model.hidden_size": 4})
    with pytest.raises(EsimError, match="holds a network's run"):
        esim_jax.fit(FAQS / "rare.csv", "faq", NO_TABLE, workdir=copy)


def test_rows_marked_for_testing_are_scored_and_not_learnt(esim, tmp_path):
    frame = pandas.DataFrame(SHOP, columns=["question", "intent"])
    frame.assign(split=["train", "train", "test"] * 40).to_csv(tmp_path / "a.csv", index=False)
    train(esim, tmp_path / "run", tmp_path / "a.csv")
    report = esim("eval", "--model", tmp_path / "run", "--split=test", "--json").json
    assert (report["queries"], report["trained_on"]) == (40, 0)
    assert (
        "no split 'dev'" in esim("eval", "--model", tmp_path / "run", "--split=dev", status=2).err
    )


def test_past_the_limit_each_entry_keeps_an_even_share(monkeypatch):
    monkeypatch.setattr(learning, "MAX_QUESTIONS", 63)
    rows = [row for row in questions(300, 0) if row[1]] + [(f"rare {n}", "Rare") for n in range(3)]
    counts = [own["examples"] for own in fit(rows).evaluate()["labels"].values()]
    assert counts == [12] * 5 + [3]


def test_a_dev_file_is_scored_and_a_non_match_teaches_nothing(caplog):
    rows = [(*row, 1) for row in SHOP] + [("Is it open late?", "refund", 0)]
    router = esim_jax.fit(rows, "faq", NO_TABLE, dev=FAQS / "test_empty_oos.csv")
    assert "on 6 dev questions, top 1 is" in caplog.text
    assert router.rank("Is it open late?") == fit(SHOP).rank("Is it open late?")
    with pytest.raises(EsimError, match="needs two labels"):
        fit([*rows, ("Hello", "greeting", 3)], "faq")
