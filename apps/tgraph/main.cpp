#include <tgraph/command.hpp>
#include <tgraph/models/stock.hpp>

int main(int count, char** words) { return tgraph::run_command(count, words, tgraph::stock_architectures()); }
