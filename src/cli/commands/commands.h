#pragma once

#include <memory>

#include "train/command.h"

// The commands that are no training method, each in the file of its name.

namespace burnish {

std::unique_ptr<Command> make_chat();
std::unique_ptr<Command> make_compare();
std::unique_ptr<Command> make_doctor();
std::unique_ptr<Command> make_export();
std::unique_ptr<Command> make_generate();
std::unique_ptr<Command> make_merge();
std::unique_ptr<Command> make_report();
std::unique_ptr<Command> make_score();
std::unique_ptr<Command> make_serve();
std::unique_ptr<Command> make_upload();

}  // namespace burnish
