#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "report/sinks/sink.h"

/// TensorBoard's files: records with checksums, each holding one protocol buffer of the type Event.
namespace burnish::event_file {

/// What a file starts with. It makes a TensorBoard that is watching drop the steps that it has.
std::string header(double time);
/// For the tab "Text", which reads Markdown.
std::string text(double time, std::string_view tag, std::string_view markdown);
std::string scalars(const LogLine& line);

/// The time of each record that `scalars` made, as far as the file is whole.
std::vector<double> times_of_scalars(std::string_view file);

}  // namespace burnish::event_file
