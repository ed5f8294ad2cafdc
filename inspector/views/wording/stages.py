"""What changed from one graph to the next."""

TEMPLATES = {
    "same_results": "The results are the same, within rounding",
    "results_not_compared": "Not every result could be compared",
    "quantizing_cost": "Quantizing leaves the output at {sqnr_db:.1f} dB",
    "step_changes_results": "The step {step} changes the results by more than rounding explains",
    "step_changes_node": "The step {step} changes the result of {place}",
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
