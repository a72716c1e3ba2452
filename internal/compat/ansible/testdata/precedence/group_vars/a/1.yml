group_file: a file
inline_host: group
order: 1
