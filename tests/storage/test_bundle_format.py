"""Earlier bundles keep opening, and a damaged, newer or oversized one is refused."""

import hashlib
import io
import json
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
import pytest
from library_versions import has_version

import whyso
from whyso.models.files import load_model_file

FIXTURES = sorted((Path(__file__).parents[1] / "fixtures").glob("bundle-version-*/*.whyso"))
CONTENT = FIXTURES[0].read_bytes()


@pytest.fixture
def load(tmp_path):
    def load_bytes(content):
        (path := tmp_path / "model.whyso").write_bytes(content)
        return whyso.load_bundle(path)

    return load_bytes


def rewrite_archive(edit, compression=ZIP_STORED, renews_checksum=True):
    """Return the bundle with each member's bytes replaced by `edit(name, content)`."""
    buffer = io.BytesIO()
    with ZipFile(io.BytesIO(CONTENT)) as source, ZipFile(buffer, "w", compression) as target:
        for name in source.namelist():
            target.writestr(name, edit(name, source.read(name)))
        target.comment = source.comment
    body = buffer.getvalue()[:-64]
    return body + (hashlib.sha256(body).hexdigest().encode() if renews_checksum else CONTENT[-64:])


def replace_bytes(old, new, **options):
    assert old in CONTENT
    return rewrite_archive(lambda _, content: content.replace(old, new), **options)


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_bundle_gives_its_recorded_results(path):
    if path.stem == "xgboost" and not has_version("xgboost", "3.2"):
        with pytest.raises(ValueError, match=r"saved by XGBoost 3\.2.*Install XGBoost 3\.2"):
            whyso.load_bundle(path)
        return
    explainer, expected = whyso.load_bundle(path), json.loads(path.with_suffix(".json").read_text())
    values = explainer.shap()
    np.testing.assert_allclose(values.values[:8], expected["values"], atol=1e-6)
    assert values.unit == expected["unit"] and list(values.features) == ["income", "person"]
    assert explainer.reasons().to_frame()["code"].tolist() == expected["codes"]
    assert explainer.policy.adverse == "written off" and len(explainer._context.holdout.rows) == 20
    assert explainer.bundle_hash == hashlib.sha256(path.read_bytes()).hexdigest()


def test_saving_twice_gives_one_hash_and_another_policy_gives_another(tmp_path):
    policies = None, None, whyso.ReasonPolicy(adverse="paid", cutoff=0.5)
    first, second, third = (
        whyso.load_bundle(FIXTURES[0]).save_bundle(tmp_path / "copy", policy).read_bytes()
        for policy in policies
    )
    assert first == second != third


def test_every_cut_or_changed_byte_is_refused(load):
    for index in [*range(0, len(CONTENT), 499), *range(len(CONTENT) - 90, len(CONTENT), 7)]:
        changed = CONTENT[:index] + bytes([CONTENT[index] ^ 1]) + CONTENT[index + 1 :]
        for content in CONTENT[:index], changed, CONTENT + b"\n":
            with pytest.raises(ValueError, match=r"truncated or altered|is not a bundle"):
                load(content)
    with pytest.raises(ValueError, match="checksum does not match"):
        load(replace_bytes(b'"cutoff": 0.5', b'"cutoff": 0.6', renews_checksum=False))


def test_a_newer_bundle_asks_for_an_upgrade(load):
    with pytest.raises(ValueError, match=r"format version 99.*Upgrade whyso"):
        load(replace_bytes(b'"version": 1', b'"version": 99', renews_checksum=False))


def test_sizes_beyond_the_file_are_refused(load):
    for content, message in [
        (rewrite_archive(lambda _, content: content, ZIP_DEFLATED), "compressed"),
        (replace_bytes(b"(40,), }" + b" " * 12, b"(40" + b"0" * 12 + b",), }"), "exceeds its size"),
        (replace_bytes(b"[0, 40, 1, null]", b"[0, 4000000000000, 1, null]"), "4,000,000,000,000"),
    ]:
        with pytest.raises(ValueError, match=f"truncated or altered.*{message}"):
            load(content)


def test_a_bundle_cannot_name_another_class_or_shadow_a_method(load):
    for old, new, message in [
        (b'"LGBMClassifier"', b'"LabelEncoder"', "unknown class"),
        (b'"num_leaves"', b'"predict"', "shadows the method"),
    ]:
        with pytest.raises(ValueError, match=message):
            load(replace_bytes(old, new))


def test_other_predictions_are_refused_with_the_library_version(load):
    def edit_member(name, content):
        content = content.replace(b'{"lightgbm": "4', b'{"lightgbm": "3')
        return content.replace(b"sigmoid:1", b"sigmoid:2")

    with pytest.raises(ValueError, match=r"does not reproduce.*saved with lightgbm 3"):
        load(rewrite_archive(edit_member))


def test_each_loader_names_the_one_for_a_bundle(tmp_path):
    for load_other in whyso.load_result, load_model_file:
        with pytest.raises(ValueError, match=r"is a bundle.*load_bundle"):
            load_other(FIXTURES[0])
    with pytest.raises(ValueError, match="is not a bundle"):
        whyso.load_bundle(whyso.save_result([1], tmp_path / "result.whyso"))
