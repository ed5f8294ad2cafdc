"""Lifetimes under control flow and with scratch space."""

from inspector.formats.program import Instruction, Plan, PlannedTensor, read_program
from inspector.formats.source import open_source
from inspector.profile.memory import memory_plan


def plan_of(places, instructions, output):
    """Value 0 is the input. A place is (offset, bytes), or None for a tensor that is not planned."""
    values = [
        PlannedTensor("uint8", (size,), (0,), False, arena, offset, False, None, False)
        for arena, offset, size in ((1, *place) if place else (None, None, 1) for place in places)
    ]
    return memory_plan(Plan("forward", (*values, False), (0,), (output,), tuple(instructions), (0, 256)))


def kernel(*args):
    return Instruction("kernel", "aten::op.out", (*args, args[-1]))


def jump(condition, target):
    return Instruction("jump", "", (condition,), target)


def spans(plan):
    return {life.value: (life.first, life.last) for life in plan.lifetimes}


def test_the_branches_of_a_condition_may_share_memory():
    first = [kernel(0, 1), Instruction("move", "", (1, 4)), jump(6, 7)]
    second = [kernel(0, 2), kernel(2, 3), Instruction("move", "", (3, 4))]
    places = [(0, 1), (16, 10), (16, 20), (64, 10), None, (128, 4)]
    plan = plan_of(places, [jump(0, 4), *first, *second, kernel(4, 5)], 5)
    assert spans(plan) == {0: (0, 4), 1: (1, 7), 2: (4, 5), 3: (5, 7), 5: (7, 7)}
    assert (plan.live, plan.clash) == ([1, 11, 11, 11, 21, 30, 10, 24], None)


LOOP = [kernel(0, 1), kernel(1, 2), kernel(2, 3), jump(5, 1), kernel(3, 4)]


def test_what_enters_or_leaves_a_loop_lives_through_it():
    plan = plan_of([(0, 1), (16, 16), (32, 4), (48, 16), (0, 1)], LOOP, 4)
    assert (spans(plan), plan.clash) == ({0: (0, 0), 1: (0, 3), 2: (1, 2), 3: (1, 4), 4: (4, 4)}, None)


def test_a_loop_body_that_overwrites_its_own_input_is_found():
    instruction, kept, written = plan_of([(0, 1), (16, 16), (20, 4), (48, 16), (0, 1)], LOOP, 4).clash
    assert (instruction, kept.value, written.value) == (1, 1, 2)


def test_scratch_space_is_neither_a_buffer_nor_a_view(samples):
    (plan,) = read_program(open_source(samples / "public/keyword_spotting.pte")).methods.values()
    found = memory_plan(plan)
    assert (found.peak, found.planned) == (16_000, 16_000)
    assert "state" not in {life.role for life in found.lifetimes}
