# Writes the bytes of the file IN to OUT, as the contents of a C array.
file(READ ${IN} digits HEX)
string(REGEX REPLACE "(..)" "0x\\1,\n" bytes "${digits}")
file(WRITE ${OUT} "${bytes}")
