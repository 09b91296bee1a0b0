# Writes WGSL templates to the C header OUTPUT, without comments, indentation and empty lines.
# TEMPLATES are written by hand, and TRANSLATIONS are Slang's output for the portable shaders.

macro(embed_template path text)
  get_filename_component(name ${path} NAME_WE)
  string(REGEX REPLACE "//[^\n]*" "" ${text} "${${text}}")
  string(REGEX REPLACE " *\r?\n[ \r\n]*" "\n" ${text} "${${text}}")
  # As bytes, since C guarantees no string longer than 4095 characters.
  string(HEX "${${text}}" bytes)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  string(APPEND arrays "static const char ${name}_text[] = {${bytes}0};\n")
  string(APPEND entries "    {\"${name}.wgsl\", ${name}_text},\n")
endmacro()

foreach(path ${TEMPLATES})
  file(READ ${path} source)
  embed_template(${path} source)
endforeach()

foreach(path ${TRANSLATIONS})
  file(READ ${path} source)
  # Slang cannot specialize a workgroup's size, and its overrides become the variant's constants.
  string(REPLACE "@workgroup_size(1, 1, 1)" "@workgroup_size(THREADS)" source "${source}")
  string(REGEX REPLACE "@id\\(([0-9]+)\\) override ([A-Za-z0-9_]+)[^;]*" "const \\2 = CONSTANT_\\1"
         source "${source}")
  string(PREPEND source "#include operand_access.wgsl\n")
  embed_template(${path} source)
endforeach()

file(WRITE ${OUTPUT}
     "${arrays}static const struct template_file wgsl_files[] = {\n${entries}    {0},\n};\n")
