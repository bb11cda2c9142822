// Lookups in the service's description of the model.

export const findField = (model, key) => model.fields.find((field) => field.key === key);
// Return the field's level or special value that is `value`, as that value and its label.
export const findLevel = (field, value) => field?.levels.find(([level]) => level === value);
export const getRuleCutoff = (model, view) => view.cutoff ?? model.rule.cutoff;
// Return the cutoff if it applies to the output that is shown, and else null.
export const getOutputCutoff = (model, view) => (model.rule?.output === view.output ? getRuleCutoff(model, view) : null);
