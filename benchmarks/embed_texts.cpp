// Times the embedding of texts, from token ids to vectors on the host:  embed_texts MODEL BATCH < IDS
// Each line has one text's ids. It prints the median in milliseconds, and then each vector.
#include <tgraph/base/clock.hpp>
#include <tgraph/io/open.hpp>
#include <tgraph/models/stock.hpp>
#include <tgraph/text/embedder.hpp>

#include <algorithm>
#include <iostream>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

using namespace tgraph;

int main(int count, char** arguments) try {
  require(count == 3, "usage: embed_texts MODEL BATCH < IDS");
  std::vector<encoder_input> texts;
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream ids(line);
    texts.push_back({{std::istream_iterator<token>(ids), {}}});
  }
  embedder model(
      load(open_checkpoint(arguments[1]),
           {.batch = std::stoi(arguments[2]), .sequences = static_cast<int>(texts.size()), .embeddings = true}));
  std::vector<std::vector<float>> vectors;
  std::vector<double> times(15);
  for (double& time : times) {
    const double start = detail::microseconds_now();
    vectors = model.embed(texts);
    time = detail::microseconds_now() - start;
  }
  std::ranges::sort(times);
  std::cout << 1e-3 * times[times.size() / 2] << '\n';
  for (const std::vector<float>& each : vectors) {
    std::ranges::copy(each, std::ostream_iterator<float>(std::cout, " "));
    std::cout << '\n';
  }
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
