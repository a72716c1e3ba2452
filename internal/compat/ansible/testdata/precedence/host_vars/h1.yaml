host_file: file
ansible_port: 2201
