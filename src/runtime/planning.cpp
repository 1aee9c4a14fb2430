// Binding and planning, for every back end.
#include <tgraph/cuda/executor/planning/model_plan.ipp>
#include <tgraph/cuda/executor/planning/step_plan.ipp>
#include <tgraph/plan/operands.ipp>
#include <tgraph/plan/plan.ipp>
#include <tgraph/plan/program.ipp>
#include <tgraph/split/programs.ipp>
