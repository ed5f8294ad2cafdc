"""Language models."""

TEMPLATES = {
    "recovered_inputs": "recovered from the dump",
    "position_gap": "Run {run} starts at position {position}, and the run before it ended before "
    "{expected}: the positions have a gap",
    "unwritten_slots": "Run {run} reads {count:#cache slot} that no run in this dump wrote, from slot "
    "{slot} on",
    "sampled_runs": "This was a quick look: every tensor was checked only in runs {full}. In "
    "{count:#other run} only the outputs were checked. To check all, pass {--all-runs|all_runs=True}",
    "quick_look": "A quick look is never a match. For a verdict, pass {--all-runs|all_runs=True}",
    "only_outputs_checked": "Only this run's outputs were checked, against the error of the fully checked "
    "runs",
    "reference_restarted": "Accumulated error starts again from the device's value at {place}, which cannot "
    "be replayed. After it, accumulated error leaves out all that came before",
    "first_token_differs": "The device first chooses another token at position {position}. The reference "
    "prefers its own by {lead:.3g} in logits, and the KL divergence is {kl:~}: this is no near-tie",
    "later_token_differs": "At position {position} the device chooses another token that is no near-tie: the "
    "reference prefers its own by {lead:.3g} in logits, and the KL divergence is {kl:~}",
    "fault_begins": "The fault begins in run {run}, at position {position}. Earlier differences are not from "
    "it",
    "first_token_near_tie": "The device first chooses another token at position {position}, in a near-tie: "
    "the two logits are {lead:.3g} apart, and each logit errs by about {noise:.3g}",
    "run_without_tokens": "Run {run} has no tokens to compare: its inputs are not known for sure, it "
    "returns no logits, or its graph cannot be replayed",
    "no_tokens": "These files hold no run of a language model whose tokens can be compared. That takes "
    "integer tokens as an input, and logits as an output. Where the dump does not show the tokens, pass "
    "{--inputs|inputs=}. {reason:.}",
}
