all_file: file
group_inline: all file
