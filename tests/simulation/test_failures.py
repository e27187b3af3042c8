"""What failed stays failed, and what worked is remembered."""

from tests.simulation.manifests import IMAGE, cron_job, service
from tests.simulation.stories import all_ends_well, ran, tick_job


def test_a_new_head_gets_the_last_config_that_served(world):
    world.run("ray_service", definition=service("good1"), keeper=True)
    world.failing("ray_service", definition=service("broken2"))
    world.wait(60)

    world.lose(*world.pods(role="head"))
    world.wait(60)

    assert world.served("shop") == "good1"
    all_ends_well(world)


def test_an_upgrade_that_timed_out_does_not_go_live_later(world):
    world.run("ray_service", definition=service("good1"), keeper=True)
    old = world.selected("shop")
    world.failing("ray_service", definition=service("slow2", "ray:2"), wait_timeout=15)

    world.wait(120)

    assert (world.selected("shop"), world.served("shop")) == (old, "good1")
    all_ends_well(world)


def test_a_rollback_passes_over_a_version_that_failed(world):
    world.run("ray_service", definition=service("good1"), keeper=True)
    world.failing("ray_service", definition=service("broken2", "ray:2"))
    world.run("ray_service", definition=service("good3", "ray:3"))

    rollback = world.start("ray_service", name="shop", revision="previous")
    world.until(lambda: rollback.is_over or not world.served("shop"))

    assert rollback.has_succeeded, rollback.message
    assert world.served("shop") == "good1"
    all_ends_well(world)


def test_a_tick_with_a_wrong_image_fails_and_the_schedule_goes_on(world):
    schedule = "1,4,5 * * * *"
    world.run("ray_cron_job", definition=cron_job(schedule, image="ray:missing"), keeper_image=IMAGE)
    world.until(world.pods)
    world.run("ray_cron_job", definition=cron_job(schedule), keeper_image=IMAGE)

    world.wait(300)

    assert world.record(f"{tick_job(1)}-rayjob").phase == "Failed"
    assert ran(world) == [(tick_job(4), "SUCCEEDED"), (tick_job(5), "SUCCEEDED")]
    all_ends_well(world)
