#include "actors/cli/bench/plot.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "actors/cli/bench/summary.hpp"
#include "actors/cli/bench/svg.hpp"

namespace baton::bench {
namespace {

// Okabe and Ito's colours, which stay apart for colour-blind readers, and two greys.
constexpr ByOutcome<const char*> colors = {
    {"#009e73", "#56b4e9", "#0072b2", "#e69f00", "#d55e00", "#cc79a7", "#24292f", "#afb8c1"}};
constexpr const char* burst_color = "#fff4d6";
constexpr const char* ink = "#1f2328";

constexpr double margin = 24;
constexpr double axis_width = 46;
constexpr double header_height = 104;
constexpr double panel_height = 120;
constexpr double panel_pitch = panel_height + 58;
constexpr double legend_top = header_height + 3 * panel_pitch + 2;

constexpr int most_bars = 60;
constexpr std::size_t most_dots = 2000;  // Keeps the file small.

// The least of 1, 2 and 5 times a power of ten that is at least `value`.
double round_up(double value) {
  const double power = std::pow(10, std::floor(std::log10(value)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= value) return factor * power;
  }
  return 10 * power;
}

// From 0 to a whole number of steps.
struct Axis {
  Axis(double largest, int most_steps) {
    if (largest < 1e-6) largest = 1;
    step = round_up(largest / most_steps);
    steps = static_cast<int>(std::ceil(largest / step));
  }

  double share(double value) const { return std::clamp(value / (step * steps), 0.0, 1.0); }

  double step;
  int steps;
};

using Bars = std::vector<ByOutcome<double>>;  // Each height is per second.

Bars sent_bars(const Result& result, double bar_seconds) {
  Bars bars(static_cast<std::size_t>(result.seconds / bar_seconds) + 1);
  for (const Try& record : result.tries) {
    bars[static_cast<std::size_t>(record.planned / bar_seconds)][record.outcome] += 1 / bar_seconds;
  }
  return bars;
}

// Goodput is counted in tokens, since a server that serves only the shortest prompts completes many requests.
Bars goodput_bars(const Result& result, double bar_seconds) {
  Bars bars(static_cast<std::size_t>(result.seconds / bar_seconds) + 1);
  for (const Try& record : result.tries) {
    if (record.outcome != Outcome::completed) continue;
    const double tokens = static_cast<double>(record.usage.prompt_tokens) + record.usage.output_tokens;
    bars[static_cast<std::size_t>(record.ended / bar_seconds)][record.outcome] += tokens / bar_seconds;
  }
  return bars;
}

double tallest(const Bars& bars) {
  double height = 0;
  for (const auto& bar : bars) {
    height = std::max(height, std::accumulate(bar.values.begin(), bar.values.end(), 0.0));
  }
  return height;
}

// How long a try waited for its first token, or for its end if it got no token.
double wait_of(const Try& record) {
  return record.first_token.value_or(record.ended) - record.planned;
}

bool is_burst(const Phase& phase, const std::vector<Phase>& phases) {
  return std::ranges::any_of(phases, [&phase](const Phase& other) { return other.rate < phase.rate; });
}

struct Scales {
  double bar_seconds;
  Axis time;
  Axis sent;
  Axis goodput;
  Axis wait;
};

Scales shared_scales(std::span<const Result> results) {
  double seconds = 1;
  for (const Result& result : results) seconds = std::max(seconds, result.seconds);
  const double bar_seconds = round_up(std::max(1.0, seconds / most_bars));
  double sent = 0;
  double goodput = 0;
  double wait = 0;
  for (const Result& result : results) {
    sent = std::max(sent, tallest(sent_bars(result, bar_seconds)));
    goodput = std::max(goodput, tallest(goodput_bars(result, bar_seconds)));
    for (const Try& record : result.tries) wait = std::max(wait, wait_of(record));
  }
  return {bar_seconds, Axis(seconds, 9), Axis(sent, 5), Axis(goodput, 5), Axis(wait, 5)};
}

// One chart, with the run's time on the x axis.
class Panel {
 public:
  Panel(Svg& svg, const Box& box, const Axis& time, const Axis& value)
      : svg_(svg), box_(box), time_(time), value_(value) {}

  void draw_bursts(const std::vector<Phase>& phases) {
    double start = 0;
    for (const Phase& phase : phases) {
      const Box band{x(start), box_.top, x(start + phase.seconds) - x(start), box_.height};
      if (is_burst(phase, phases)) svg_.rectangle(band, burst_color);
      start += phase.seconds;
    }
  }

  void draw_axes(const char* title) {
    svg_.text(box_.left - axis_width, box_.top - 13, title, {.size = 13, .color = ink, .weight = "600"});
    for (int tick = 0; tick <= value_.steps; ++tick) {
      const double value = tick * value_.step;
      svg_.horizontal_line(box_.left, box_.right(), y(value), tick == 0 ? "#8c959f" : "#e4e8ec");
      svg_.text(box_.left - 7, y(value) + 4, fmt::format("{:g}", value), {.size = 11, .anchor = "end"});
    }
    for (int tick = 0; tick <= time_.steps; ++tick) {
      const double time = tick * time_.step;
      const std::string label = fmt::format("{:g}{}", time, tick == time_.steps ? " s" : "");
      svg_.text(x(time), box_.bottom() + 16, label, {.size = 11, .anchor = "middle"});
    }
  }

  void draw_bars(const Bars& bars, double bar_seconds) {
    double start = 0;
    for (const ByOutcome<double>& bar : bars) {
      const double width = 0.85 * (x(start + bar_seconds) - x(start));
      double base = 0;
      for (const OutcomeNames& names : outcomes) {
        const double top = base + bar[names.outcome];
        if (top > base) svg_.rectangle({x(start), y(top), width, y(base) - y(top)}, colors[names.outcome]);
        base = top;
      }
      start += bar_seconds;
    }
  }

  void draw_waits(const std::vector<Try>& tries) {
    const std::size_t stride = tries.size() / most_dots + 1;
    for (std::size_t index = 0; index < tries.size(); index += stride) {
      svg_.dot(x(tries[index].planned), y(wait_of(tries[index])), colors[tries[index].outcome]);
    }
  }

 private:
  double x(double time) const { return box_.left + box_.width * time_.share(time); }
  double y(double value) const { return box_.bottom() - box_.height * value_.share(value); }

  Svg& svg_;
  Box box_;
  Axis time_;
  Axis value_;
};

void draw_header(Svg& svg, const Result& result, double left, double width) {
  constexpr double title_character_width = 10;
  const Summary summary = summarize(result);
  svg.text(left, 36, result.title, {.size = 17, .color = ink, .weight = "600"},
           static_cast<int>(width / title_character_width));
  const std::string figures =
      fmt::format("{} of {} requests completed, with {} tokens", summary.tries[Outcome::completed],
                  summary.requests, summary.prompt_tokens + summary.output_tokens);
  svg.text(left, 57, figures, {});
}

void draw_column(Svg& svg, const Result& result, const Scales& scales, double left, double width) {
  draw_header(svg, result, left, width);
  const auto add_panel = [&](int row, const Axis& axis, const char* title) {
    const Box box{left + axis_width, header_height + row * panel_pitch, width - axis_width, panel_height};
    Panel panel(svg, box, scales.time, axis);
    panel.draw_bursts(result.phases);
    panel.draw_axes(title);
    return panel;
  };
  add_panel(0, scales.sent, "Tries sent per second, by how they ended")
      .draw_bars(sent_bars(result, scales.bar_seconds), scales.bar_seconds);
  add_panel(1, scales.goodput, "Goodput: prompt and output tokens completed per second")
      .draw_bars(goodput_bars(result, scales.bar_seconds), scales.bar_seconds);
  add_panel(2, scales.wait, "Seconds until the first token, or the end").draw_waits(result.tries);
}

void draw_legend(Svg& svg, std::span<const Result> results) {
  constexpr double character_width = 6.4;
  ByOutcome<bool> occurs;
  bool has_burst = false;
  for (const Result& result : results) {
    for (const Try& record : result.tries) occurs[record.outcome] = true;
    for (const Phase& phase : result.phases) has_burst |= is_burst(phase, result.phases);
  }
  double left = margin;
  const auto add_entry = [&](std::string_view label, const char* color) {
    svg.rectangle({left, legend_top - 20, 11, 11}, color);
    svg.text(left + 16, legend_top - 10, label, {});
    left += 30 + character_width * static_cast<double>(label.size());
  };
  for (const OutcomeNames& names : outcomes) {
    if (occurs[names.outcome]) add_entry(names.label, colors[names.outcome]);
  }
  if (has_burst) add_entry("burst", burst_color);
}

}  // namespace

std::string plot_svg(std::span<const Result> results) {
  const double column_width = results.size() == 1 ? 820 : 420;
  const double column_pitch = column_width + 1.5 * margin;
  std::string description = "baton bench";
  for (const Result& result : results) description += " | " + result.title;

  Svg svg(margin + column_pitch * static_cast<double>(results.size()), legend_top + 10, description);
  const Scales scales = shared_scales(results);
  double left = margin;
  for (const Result& result : results) {
    draw_column(svg, result, scales, left, column_width);
    left += column_pitch;
  }
  draw_legend(svg, results);
  return svg.finish();
}

}  // namespace baton::bench
