a:
  vars:
    twice: {x: {q: 2}}
  hosts:
    h3:
    h1: {second_file: 1}
lone:
  hosts: h4
  children:
    z:
      vars: {ansible_host: "{{ inventory_hostname }}.example.com"}
