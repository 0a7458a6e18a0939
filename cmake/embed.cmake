# Writes the files FILES to OUTPUT as C++ initialisers, {"name", "text"}. Run with cmake -P.
set(entries "")
foreach(path IN LISTS FILES)
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(APPEND entries "{\"${name}\", R\"text(${text})text\"},\n")
endforeach()
file(WRITE ${OUTPUT} "${entries}")
