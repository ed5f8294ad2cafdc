"""What changed from one graph to the next."""

TEMPLATES = {
    "same_results": "The results are the same, within rounding",
    "results_not_compared": "Not every result could be compared",
    "quantizing_cost": "Quantizing leaves the output at {sqnr_db:.1f} dB",
    "quantization_folded": "The passes take the quantize nodes out of the graph, and leave them to the "
    "backend",
    "step_changes_results": "The step {step} changes the results by more than rounding explains",
    "step_changes_node": "The step {step} changes the result of {place}. {details:.}",
    "export_changed_module": "Exporting changed what the model computes: output {output} of the graph is "
    "{error:~} from the module's ({step}). Look for Python code that export does not trace",
    "export_froze_state": "Exporting changed what the model computes: from run {run} on, output {output} of "
    "the graph is {error:~} from the module's ({step}). Export freezes Python values, such as a counter or "
    "a branch on the data. Keep state in a buffer",
    "low_sqnr": "Quantizing leaves the output at {sqnr_db:.1f} dB from the float model's. "
    "{`etinspect quantization`|run.quantization()} ranks the layers that cost the most",
    "stage_not_replayed": "The steps before the last graph were not checked, since the {stage} graph cannot "
    "be replayed: {reason}",
    "step_not_checked": "The step {step} was not checked. {reason}",
    "frozen_operand": "Its operand `{name}` varies in the float model, and quantizing made it a constant. "
    "Leave this node out of the quantizer's config",
    "the_new_graph": "The new graph",
    "changed_argument": "Its {name} was {old:.12g}, and is {new:.12g}",
    "default_argument": "the default",
    "added_operator": "Its result goes through a new {ops}",
    "changed_operator": "The graph had {old} there, and has {new}",
    "result_missing": "A result was not compared, since {reason}",
    "result_of_other_type": "The result {name} was not compared: it was {old}, and is {new}",
    "canceled_changes": "Some values changed on the way, with no effect on the results for these inputs: "
    "{names}",
    "search_ended": "The search ended after {count} differences. There may be more",
    "no_aten_graph": "{record} has no ATen graph of {method!r}, so the step to the edge graph is not "
    "checked. Write the record with generate_etrecord=True, or with inspector.capture",
}
