# What `cmake --install` puts in a prefix. Headers and libraries are internal, so they are not among it.

# The programs go on loading their libraries from where they were linked.
set_target_properties(burnish PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS burnish DESTINATION bin)
foreach(converter IN ITEMS burnish-arrow burnish-xlsx)
  if(TARGET ${converter})
    set_target_properties(${converter} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${converter} DESTINATION libexec/burnish)
  endif()
endforeach()

function(install_completion shell folder name)
  set(script ${PROJECT_BINARY_DIR}/completion.${shell})
  install(CODE "execute_process(COMMAND [[$<TARGET_FILE:burnish>]] completion ${shell}
    OUTPUT_FILE [[${script}]] COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${script} DESTINATION share/${folder} RENAME ${name})
endfunction()
install_completion(bash bash-completion/completions burnish)
install_completion(zsh zsh/site-functions _burnish)
install_completion(fish fish/vendor_completions.d burnish.fish)

install(DIRECTORY examples docs DESTINATION share/burnish PATTERN __pycache__ EXCLUDE)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/burnish)
