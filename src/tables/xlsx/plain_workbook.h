#pragma once

#include "tables/xlsx/archive.h"

namespace burnish {

/// Restates a workbook in the part of ECMA-376 that FreeXL 2.0 reads right: numbers, shared strings of one run, and
/// sheets whose files are numbered by their ids. As they are, it takes the inline strings that pandas writes for empty
/// cells, a formula's text for 0, text with a bold word for its last run, and a date of a built-in format for a number.
/// Throws InputError when the parts are no workbook.
WorkbookParts plain_workbook(const WorkbookParts& parts);

}  // namespace burnish
