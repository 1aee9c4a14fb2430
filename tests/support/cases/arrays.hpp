#pragma once

#include <tgraph/arrays.hpp>
#include <tgraph/io/gguf.hpp>

#include <catch2/catch_test_macros.hpp>
#include <cstdlib>
#include <numeric>

#include "support/errors.hpp"
#include "support/logits.hpp"
#include "support/random.hpp"

// Ops on arrays. A `Device` has an executor `where`, `T* put(const T*, count)` and `std::vector<T> get(view<T>)`.
namespace tgraph::testing {

using arrays::view;

template <class T> row as_doubles(const std::vector<T>& values) {
  row result;
  for (const T value : values) result.push_back(to_float(value));
  return result;
}

template <class T, class Device>
view<T> put(Device& device, const std::vector<T>& values, std::initializer_list<std::int64_t> extents) {
  return {device.put(values.data(), values.size()), extents};
}

/// One case of a conformance file.
template <class Device> struct op_case {
  const checkpoint& file;
  std::string name;
  Device device{};

  double operator[](const char* key) const { return file.number(name + "." + key); }
  const stored_tensor* find(const char* role) const { return file.find_tensor(name + "." + role); }

  template <class T> view<T> tensor(const char* role) {
    if (find(role) == nullptr) return {};
    const auto [columns, rows, third, fourth] = find(role)->extents;
    std::vector<T> values(find(role)->bytes.size() / sizeof(T));
    std::memcpy(values.data(), find(role)->bytes.data(), find(role)->bytes.size());
    return put(device, values, {columns / arrays::detail::values_in<T>, rows, third, fourth});
  }

  /// `compute` gets a result that is full of NaN.
  template <class T> void check(std::invocable<view<T>> auto compute) {
    const view<T> y = tensor<T>("out");
    const row wanted = as_doubles(device.get(y));
    arrays::map<ops::copy>(device.where, y, NAN);
    compute(y);
    INFO(name);
    CHECK(nmse(as_doubles(device.get(y)), wanted) <= (*this)["max_nmse"]);
  }
};

template <class Device> void for_each_case(const std::string& family, auto run) {
  const char* folder = std::getenv("TGRAPH_CONFORMANCE_DIR");
  if (folder == nullptr || *folder == '\0') SKIP("TGRAPH_CONFORMANCE_DIR is not set");
  const checkpoint file = read_gguf(folder + ("/ops/" + family) + ".gguf");
  REQUIRE(!file.metadata.at("cases").strings.empty());
  for (const std::string& name : file.metadata.at("cases").strings) {
    op_case<Device> each{file, name};
    run(each);
  }
}

template <class T, rope_mode Mode, rope_direction Direction> void check_rope(auto& c) {
  rope_settings settings{static_cast<int>(c["n_dims"]),
                         c["freq_base"],
                         c["freq_scale"],
                         c["attn_factor"],
                         {},
                         c["ext_factor"],
                         c["n_ctx_orig"],
                         c["beta_fast"],
                         c["beta_slow"]};
  for (int i = 0; i < 4; ++i)
    settings.sections[i] = static_cast<int>(c.file.metadata.at(c.name + ".sections").numbers[i]);
  const view<T> x = c.template tensor<T>("x");
  const view<std::int32_t> all = c.template tensor<std::int32_t>("pos");
  const view positions(all.data, {x.extents[2], all.extents[0] / x.extents[2]});
  c.template check<T>([&](view<T> y) {
    if (c.find("freq_factors") == nullptr)
      return arrays::rope<Mode, Direction>(c.device.where, y, x, positions, settings);
    arrays::rope<Mode, Direction>(c.device.where, y, x, positions, settings, c.template tensor<float>("freq_factors"));
  });
}

template <class Device> void rope_conforms() {
  for_each_case<Device>("rope", [](auto& c) {
    const auto in_mode = [&]<rope_mode Mode> {
      using enum rope_direction;
      if (c.find("x")->format == format_id::f16)
        return c["backward"] != 0 ? check_rope<float16, Mode, backward>(c) : check_rope<float16, Mode, forward>(c);
      c["backward"] != 0 ? check_rope<float, Mode, backward>(c) : check_rope<float, Mode, forward>(c);
    };
    switch (static_cast<int>(c["mode"])) {
      case 0: return in_mode.template operator()<rope_mode::normal>();
      case 2: return in_mode.template operator()<rope_mode::neox>();
      case 8: return in_mode.template operator()<rope_mode::sections>();
      case 24: return in_mode.template operator()<rope_mode::vision>();
      default: return in_mode.template operator()<rope_mode::interleaved>();
    }
  });
}

template <class Device> void scale_and_dequantize_conform() {
  for_each_case<Device>("scale", [](auto& c) {
    c.template check<float>([&](view<float> y) {
      arrays::map<ops::scale>(c.device.where, y, c.template tensor<float>("x"), c["scale"], c["bias"]);
    });
  });
  for_each_case<Device>("dequant", [](auto& c) {
    const stored_tensor& x = *c.find("x");
    c.template check<float>([&](view<float> y) {
      arrays::dequantize(c.device.where, y, x.format, c.device.put(x.bytes.data(), x.bytes.size()));
    });
  });
}

template <class Device> void attention_conforms() {
  for_each_case<Device>("flash_attn", [](auto& c) {
    const auto check = [&]<class Cached>(const arrays::attention_options& options) {
      c.template check<float>([&](view<float> y) {
        arrays::attention(c.device.where, y, c.template tensor<float>("q"), c.template tensor<Cached>("k"),
                          c.template tensor<Cached>("v"), options);
      });
    };
    for (const bool is_causal : {false, c["causal"] != 0}) {
      const arrays::attention_options options{static_cast<float>(c["scale"]),
                                              static_cast<float>(c["softcap"]),
                                              is_causal,
                                              static_cast<int>(c["window"]),
                                              is_causal ? view<float16>{} : c.template tensor<float16>("mask"),
                                              c.template tensor<float>("sinks")};
      c.find("k")->format == format_id::q8_0 ? check.template operator()<arrays::q8_0_block>(options)
                                             : check.template operator()<float16>(options);
    }
  });
}

template <class Device> void rope_takes_strided_views() {
  Device device;
  random_numbers random(1);
  std::vector<bfloat16> packed(64 * 6 * 3);
  for (bfloat16& value : packed) value = from_float<bfloat16>(random.centred());
  const view x = put(device, packed, {64, 6, 3}).slice(1, 2, 2);
  const view positions = put(device, std::vector{1, 50, 70000}, {3});
  const auto fresh = [&] { return put(device, std::vector<bfloat16>(64 * 2 * 3), {64, 2, 3}); };
  for (const int rotated : {32, 10}) {
    const view dense = fresh();
    const view turned = fresh();
    arrays::copy(device.where, dense, x);
    const row before = as_doubles(device.get(dense));
    arrays::rope<rope_mode::neox>(device.where, turned, x, positions, {rotated});
    arrays::rope<rope_mode::neox>(device.where, dense, dense, positions, {rotated});
    const row after = as_doubles(device.get(turned));
    CHECK(after == as_doubles(device.get(dense)));
    CHECK(std::abs(after[0] - (before[0] * std::cos(1) - before[rotated / 2] * std::sin(1))) < 0.02);
    for (int head = 0; head < 6; ++head)
      CHECK(std::equal(&after[64 * head + rotated], &after[64 * head + 63] + 1, &before[64 * head + rotated]));
  }
  check_error([&] { arrays::rope<rope_mode::neox>(device.where, x, x, positions, {128}); }, {"128 dimensions", "64"});
  check_error([&] { arrays::rope<rope_mode::sections>(device.where, x, x, positions, {32}); }, {"4 runs of 3"});
}

template <class Device> void copies_follow_any_strides() {
  Device device;
  std::vector<std::int32_t> numbers(8 * 6 * 5 * 4);
  std::iota(numbers.begin(), numbers.end(), 1 << 30);  // Floats cannot hold these.
  const view on_host(numbers.data(), {8, 6, 5, 4});
  const view there = put(device, numbers, {8, 6, 5, 4});
  using part = view<std::int32_t>;
  using choice = part (*)(part);
  for (const choice choose : std::initializer_list<choice>{
           [](part x) { return x; }, [](part x) { return x.slice(0, 1, 5); }, [](part x) { return x.slice(1, 2, 3); },
           [](part x) { return x.slice(0, 4, 4).slice(2, 1, 3); }, [](part x) { return x.permute({0, 2, 1, 3}); },
           [](part x) { return x.permute({3, 0, 2, 1}).slice(1, 3, 1); }, [](part x) { return x.slice(3, 1, 0); }}) {
    const part x = choose(on_host);
    std::vector<std::int32_t> wanted(x.extents.product());
    for (std::int64_t i = 0; i < x.extents.product(); ++i) wanted[i] = *x.at(arrays::detail::unflatten(i, x.extents));
    const view y =
        put(device, std::vector<std::int32_t>(wanted.size()), {x.extents[0], x.extents[1], x.extents[2], x.extents[3]});
    arrays::copy(device.where, y, choose(there));
    CHECK(device.get(y) == wanted);
  }
  check_error([&] { arrays::copy(device.where, there, there.slice(1, 0, 2)); }, {"2 entries on axis 1", "6"});
}

template <class Device> void array_ops_match_worked_examples() {
  Device device;
  const auto where = device.where;
  const auto floats = [&](const std::vector<float>& values, std::int64_t columns) {
    return put(device, values, {columns, std::ssize(values) / columns});
  };
  const auto expect = [&](const row& wanted, std::int64_t columns, auto compute) {
    const view y = floats(std::vector<float>(wanted.size(), NAN), columns);
    compute(y);
    CHECK(nmse(as_doubles(device.get(y)), wanted) < 1e-10);
  };
  const view x = floats({3, 0, 4, 0, 1, 7, 7, 1}, 4);
  const view gain = floats({1, 2, 3, 4}, 4);
  const view indices = put(device, std::vector{1, 9, 0, 1}, {4});
  const double e = std::exp(1);

  expect({4, 2, 7, 4, 2, 9, 10, 5}, 4, [&](auto y) { arrays::map<ops::add>(where, y, x, gain); });
  expect({30, 0, 40, 0, -1, -7, -7, -1}, 4,
         [&](auto y) { arrays::map<ops::multiply>(where, y, x, floats({10, -1}, 1)); });
  expect({0, 6}, 2, [&](auto y) { arrays::map<ops::gate_with<ops::relu>>(where, y, floats({-1, 2}, 2), 3); });
  expect({1.2, 0, 4.8, 0, 0.2, 2.8, 4.2, 0.8}, 4, [&](auto y) { arrays::rows<ops::rms_norm>(where, y, x, gain, 0); });
  expect({0.6, 0, 0.8, 0, 0.1, 0.7, 0.7, 0.1}, 4, [&](auto y) { arrays::rows<ops::l2_norm>(where, y, x, 1e-6); });
  expect({0.4, 3.2, 4.8, 1.6}, 4,
         [&](auto y) { arrays::rows<ops::layer_norm>(where, y, x.slice(1, 1, 1), gain, gain, 16); });
  expect({1 / (1 + e), e / (1 + e), 0}, 3,
         [&](auto y) { arrays::rows<ops::softmax>(where, y, floats({1000, 1001, -INFINITY}, 3)); });
  expect({2, 0, 1, 1, 2, 0}, 3, [&](auto y) { arrays::rows<ops::top_k>(where, y, x, 3); });
  expect({2, 0, 1}, 3, [&](auto y) { arrays::rows<ops::top_k>(where, y, floats({NAN, -INFINITY, INFINITY}, 3), 3); });
  expect({1, 7, 0, 0, 3, 0, 1, 7}, 2,
         [&](auto y) { arrays::rows<ops::gather_rows>(where, y, x.slice(0, 0, 2), indices); });
  expect({3, 4, 5}, 1, [&](auto y) {
    arrays::rows<ops::scatter_rows>(where, y, floats({5, 5, 5}, 1), gain.permute({1, 0, 2, 3}), indices);
  });
  expect({4, 0, 3, 7, 1, 1}, 3,
         [&](auto y) { arrays::rows<ops::concat>(where, y, x.slice(0, 2, 2), x.slice(0, 0, 1)); });

  std::vector<float> wide(2 * 5000, 1);
  wide[4321] = wide[5007] = wide[9999] = 2;
  expect({4321, 7}, 1, [&](auto y) { arrays::rows<ops::argmax>(where, y, floats(wide, 5000)); });
  row unit(wide.begin(), wide.begin() + 5000);
  for (double& value : unit) value /= std::sqrt(5003);
  expect(unit, 5000, [&](auto y) { arrays::rows<ops::l2_norm>(where, y, floats(wide, 5000).slice(1, 0, 1), 0); });

  const view narrow = put(device, std::vector<bfloat16>(2), {2});
  arrays::copy(where, narrow, floats({257, 259}, 2));
  CHECK(as_doubles(device.get(narrow)) == row{256, 260});
  check_error([&] { arrays::rows<ops::top_k>(where, x, x, 5); }, {"is 5", "1 to 4"});
  check_error([&] { arrays::rows<ops::argmax>(where, x, x); }, {"argmax gives 2 rows of 1"});
}

}  // namespace tgraph::testing
