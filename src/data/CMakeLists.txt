burnish_folder(data USES io text)
