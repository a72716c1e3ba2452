all:
  children:
    db:
      hosts:
        db2.example.com: {ansible_host: 192.0.2.2}
    app:
      hosts:
        app1:
          port: 8000
  vars:
    port: 80
    scalars: [yes, No, on, 0644, 1.10, 1e3, 1:30, ~, "007", 0x10, 1_000]
    base: &base {a: 1}
    merged: {<<: *base, b: 2}
    url: "http://{{ inventory_hostname }}:{{ port }}/"
    number: "{{ port + 1 }}"
    list: "{{ [port, 'a'] }}"
    branch: "{% if port > 80 %}{{ base }}{% else %}none{% endif %}"
    nested: {to: "{{ url }}", short: "{{ inventory_hostname_short }}"}
    database: "{{ hostvars[groups['db'][0]].ansible_host }}"
    everyone: "{{ groups.all | join(',') }} {{ group_names }}"
    fallback: "{{ missing | default('x') }}"
    chained: "{{ missing.deeper | default('y') }}"
    choice: "{{ ('yes' | bool) | ternary('t', 'f') }}"
    nothing: "{{ none }}"
    within: "a{{ none }}b"
    silent: "{% if false %}a{% endif %}"
    backslash: '{{ "a\nb" }}'
    block: |
      {% for i in [1, 2] %}
      {{ i }}
      {% endfor %}
    line: |
      {{ port }}
    lines: |
      {{ [port] }}
    spaced: " {{ port }}"
    unsafe: !unsafe "{{ port }}"
    unsafe_number: !unsafe 5
    from_unsafe: "{{ unsafe }}"
    undefined: "{{ missing }}"
    undefined_within: "{{ [missing] }}"
    loop: "{{ loop2 }}"
    loop2: "{{ loop }}"
    connection: "{{ password }}@{{ vault_token }}"
