"""A service's code in a ConfigMap or a folder: what is rolled out, and what going back restores."""

import pytest

from tests.simulation.manifests import service, with_code

ONE, TWO = {"app.py": "one"}, {"app.py": "two", "new.py": "x"}


def code(world):
    return world.store.get("configmaps", "code")["data"]


@pytest.mark.parametrize(
    "files", [(ONE, {**ONE, "new.py": "x"}), ({**ONE, "new.py": "x"}, ONE)], ids=["added", "removed"]
)
def test_a_file_that_comes_or_goes_is_rolled_out_and_back(world, files):
    clusters = []
    for data in files:
        world.run("ray_service", definition=with_code(data))
        clusters.append(world.selected("shop"))
    assert not world.run("ray_service", definition=with_code(files[1]))["changed"]
    world.run("ray_service", name="shop", revision="previous")
    assert (code(world), len({*clusters, world.selected("shop")})) == (files[0], 3)


def test_a_withdrawal_restores_the_code_and_a_rollback_to_the_withdrawn_one_is_refused(world):
    world.run("ray_service", definition=with_code(ONE))
    world.failing("ray_service", definition=with_code(TWO, "broken2"))
    assert code(world) == ONE
    assert "its contents of ConfigMap code" in world.failing("ray_service", name="shop", revision="2")["msg"]


def test_code_that_changes_during_a_suspension_is_restored_by_a_rollback(world):
    world.run("ray_service", definition=with_code(ONE))
    world.run("ray_service", name="shop", state="suspended")
    world.run("ray_service", definition=with_code(TWO, "good2"), state="present")
    world.run("ray_service", name="shop", revision="previous")
    assert code(world) == ONE


def test_a_folder_outlives_a_suspension_and_goes_with_its_last_revision(world, tmp_path):
    for number in range(13):
        (tmp_path / "app.py").write_text(str(number))
        world.run("ray_service", definition=service("good1"), working_dir=str(tmp_path), analysis={"seconds": 0})
    assert sum("-code-" in secret.name for secret in world.store.list("secrets")) == 11
    last = world.ray.serve_configs[-1].config

    world.run("ray_service", definition=service("good1"), state="suspended")
    world.run("ray_service", name="shop", state="present")

    (head,) = world.ray.heads.values()
    assert head.serve.config == last
    assert head.jobs.package(last["applications"][0]["runtime_env"]["working_dir"])


def test_a_bad_serve_config_is_named_also_beside_a_folder(world, tmp_path):
    definition = service("good1", serveConfigV2="applications: 5")
    message = world.failing("ray_service", definition=definition, working_dir=str(tmp_path))["msg"]
    assert message.startswith("spec.serveConfigV2.applications: must list")
