"""Topics are a public interface: renaming a message class must not change one."""

import pkgutil

import burnish.messages
from burnish.messages.base import Result
from burnish.messages.registry import MESSAGE_MODULES, MESSAGE_TYPES

TOPICS = """
command/arm command/capture command/disarm command/gantry/dark/home command/gantry/dark/jog
command/gantry/dark/move command/gantry/dark/path command/gantry/end command/gantry/lit
command/job/start command/job/steer command/laser/emission/cease command/laser/emission/fire
command/laser/emission/renew command/laser/guide command/reset/camera command/reset/gantry
command/reset/laser frame frame/job frame/spot frame/stripe frame/surface recorded reply
reply/capture reply/gantry reply/job reply/part reply/reference reply/render reply/spray/model
reply/spray/prediction reply/spray/recommendation reply/spray/window reply/stop
request/machine/state request/part request/spray/describe request/spray/predict
request/spray/recommend request/spray/window result result/alignment result/calibration
result/conflict result/drift result/gap result/gauge result/laser_pass result/machine
result/model result/override result/part result/refusal result/rework result/roughness
result/rust result/section result/settings result/spot result/spray result/start result/station
result/table result/training result/withdrawal results simulator/render state/drift state/gantry
state/job state/laser state/part status stop work/features work/profiles work/spray
"""


def test_registry_lists_every_module():
    module_names = {module.name for module in pkgutil.iter_modules(burnish.messages.__path__)}
    listed_names = {module.__name__.rpartition(".")[2] for module in MESSAGE_MODULES}
    assert listed_names == module_names - {"registry"}


def test_published_topics_are_unchanged():
    assert {message_type.topic for message_type in MESSAGE_TYPES} >= set(TOPICS.split())


def test_only_state_topics_are_retained():
    retained = {message_type.topic for message_type in MESSAGE_TYPES if message_type.retained}
    assert retained == {"state/drift", "state/job", "status"}


def test_unregistered_result_takes_its_kind_from_its_topic():
    class GlossMeasured(Result):
        topic = "result/gloss"

    result = GlossMeasured(input_id="top-1")
    assert (result.kind, result.id) == ("gloss", "top-1.gloss.0.0")
    assert result.get_topic() == "result/gloss"
