runtimes:
  tcl:
    image: example/tcl
    file_name: main.tcl
    extensions: [.tcl]
    run: [tclsh, "{file}"]
